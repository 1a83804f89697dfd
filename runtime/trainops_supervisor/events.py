"""Scalar summaries from TensorBoard's event files, read without TensorFlow.

A file is a row of records: a length, its checksum, an `Event` in protobuf, and that one's checksum.
"""

import os
import struct
from contextlib import suppress
from typing import Callable, Dict, Iterator, NamedTuple, Optional

from trainops_supervisor.protobuf import fields

LARGEST_RECORD = 64 << 20
"""Larger ones hold a graph or pictures, and are passed over."""

EVENT_TIME, EVENT_STEP, EVENT_SUMMARY = 1, 2, 5
SUMMARY_VALUE = 1
VALUE_TAG, VALUE_SIMPLE, VALUE_TENSOR, VALUE_METADATA = 1, 2, 8, 9
METADATA_PLUGIN, PLUGIN_NAME = 1, 1
TENSOR_TYPE, TENSOR_CONTENT, TENSOR_FLOATS, TENSOR_DOUBLES = 1, 4, 5, 6
# By DataType: the layout of the number, and the field that may hold it in place of the content.
NUMBERS = {1: ("<f", TENSOR_FLOATS), 2: ("<d", TENSOR_DOUBLES)}
MALFORMED = (ValueError, IndexError, struct.error)

Crc = Optional[Callable[[bytes], int]]
"""CRC-32C, which the standard library lacks. Without it, only a record's length is checked."""


class Scalar(NamedTuple):
    tag: str
    step: int
    value: float


def begun(path: str) -> float:
    """Return the time of a file's first event. Its name gives whole seconds at best."""
    with suppress(*MALFORMED):
        first = dict(fields(next(_records(path, None), b"")))
        return float(struct.unpack("<d", first.get(EVENT_TIME, b""))[0])
    return 0


def scalars(path: str, crc: Crc = None) -> Iterator[Scalar]:
    plugins: Dict[str, bytes] = {}  # Only a tag's first value need say what kind it is.
    for record in _records(path, crc):
        with suppress(*MALFORMED):
            event = dict(fields(record))
            step = int.from_bytes(event.get(EVENT_STEP, b""), "little", signed=True)
            for number, body in fields(event.get(EVENT_SUMMARY, b"")):
                value = dict(fields(body)) if number == SUMMARY_VALUE else {}
                tag = value.get(VALUE_TAG, b"").decode(errors="replace")
                if VALUE_METADATA in value:
                    plugin = dict(fields(value[VALUE_METADATA])).get(METADATA_PLUGIN, b"")
                    plugins[tag] = dict(fields(plugin)).get(PLUGIN_NAME, b"")
                found = _number(value, plugins.get(tag) == b"scalars")
                if found is not None:
                    yield Scalar(tag, step, found)


def _number(value: Dict[int, bytes], is_scalar: bool) -> Optional[float]:
    if VALUE_SIMPLE in value:
        return float(struct.unpack("<f", value[VALUE_SIMPLE])[0])
    tensor = dict(fields(value.get(VALUE_TENSOR, b""))) if is_scalar else {}
    kind = int.from_bytes(tensor.get(TENSOR_TYPE, b""), "little")
    if kind not in NUMBERS:
        return None
    layout, field = NUMBERS[kind]
    data = tensor.get(TENSOR_CONTENT) or tensor.get(field)
    return float(struct.unpack(layout, data)[0]) if data else 0.0


def _records(path: str, crc: Crc) -> Iterator[bytes]:
    """Yield records, up to one that is still being written or has a damaged length."""
    with suppress(FileNotFoundError), open(path, "rb") as file:
        while True:
            header = file.read(12)
            if not _is_intact(header[:8], header[8:], crc):
                return
            length = int.from_bytes(header[:8], "little")
            if length > LARGEST_RECORD:
                file.seek(min(file.tell() + length + 4, os.fstat(file.fileno()).st_size))
                continue
            record = file.read(length)
            if _is_intact(record, file.read(4), crc):
                yield record


def _is_intact(data: bytes, checksum: bytes, crc: Crc) -> bool:
    if crc is None or len(checksum) < 4:
        return len(checksum) == 4
    value = crc(data)
    masked = ((value >> 15 | value << 17) + 0xA282EAD8) & 0xFFFFFFFF
    return masked == int.from_bytes(checksum, "little")
