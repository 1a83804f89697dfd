"""Scalar summaries from TensorBoard's event files, read without TensorFlow.

A file is a row of records: a length, its checksum, an `Event` in protobuf, and that one's checksum.
"""

import os
import struct
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import google_crc32c

LARGEST_RECORD = 64 << 20
"""Larger ones hold a graph or pictures, and are passed over."""

VARINT, FIXED_64, DELIMITED, FIXED_32 = 0, 1, 2, 5
EVENT_TIME, EVENT_STEP, EVENT_SUMMARY = 1, 2, 5
SUMMARY_VALUE = 1
VALUE_TAG, VALUE_SIMPLE, VALUE_TENSOR, VALUE_METADATA = 1, 2, 8, 9
METADATA_PLUGIN, PLUGIN_NAME = 1, 1
TENSOR_TYPE, TENSOR_CONTENT, TENSOR_FLOATS, TENSOR_DOUBLES = 1, 4, 5, 6
# By DataType: the layout of the number, and the field that may hold it in place of the content.
NUMBERS = {1: ("<f", TENSOR_FLOATS), 2: ("<d", TENSOR_DOUBLES)}
MALFORMED = (ValueError, IndexError, struct.error)


class Scalar(NamedTuple):
    tag: str
    step: int
    value: float


def event_files(root: Path) -> list[Path]:
    return [
        path
        for folder, _, names in os.walk(root)
        for name in names
        if "tfevents" in name and (path := Path(folder, name)).is_file()
    ]


def begun(path: Path) -> float:
    """Return the time of a file's first event. Its name gives whole seconds at best."""
    with suppress(*MALFORMED):
        first = dict(_fields(next(_records(path), b"")))
        return float(struct.unpack("<d", first.get(EVENT_TIME, b""))[0])
    return 0


def scalars(path: Path) -> Iterator[Scalar]:
    plugins: dict[str, bytes] = {}  # Only a tag's first value need say what kind it is.
    for record in _records(path):
        with suppress(*MALFORMED):
            event = dict(_fields(record))
            step = int.from_bytes(event.get(EVENT_STEP, b""), "little", signed=True)
            for number, body in _fields(event.get(EVENT_SUMMARY, b"")):
                value = dict(_fields(body)) if number == SUMMARY_VALUE else {}
                tag = value.get(VALUE_TAG, b"").decode(errors="replace")
                if VALUE_METADATA in value:
                    plugin = dict(_fields(value[VALUE_METADATA])).get(METADATA_PLUGIN, b"")
                    plugins[tag] = dict(_fields(plugin)).get(PLUGIN_NAME, b"")
                if (found := _number(value, plugins.get(tag) == b"scalars")) is not None:
                    yield Scalar(tag, step, found)


def _number(value: dict[int, bytes], is_scalar: bool) -> float | None:
    if VALUE_SIMPLE in value:
        return float(struct.unpack("<f", value[VALUE_SIMPLE])[0])
    tensor = dict(_fields(value.get(VALUE_TENSOR, b""))) if is_scalar else {}
    kind = int.from_bytes(tensor.get(TENSOR_TYPE, b""), "little")
    if kind not in NUMBERS:
        return None
    layout, field = NUMBERS[kind]
    data = tensor.get(TENSOR_CONTENT) or tensor.get(field)
    return float(struct.unpack(layout, data)[0]) if data else 0.0


def _records(path: Path) -> Iterator[bytes]:
    """Yield records, up to one that is still being written or has a damaged length."""
    with suppress(FileNotFoundError), path.open("rb") as file:
        while len(header := file.read(12)) == 12 and header[8:] == _checksum(header[:8]):
            length = int.from_bytes(header[:8], "little")
            if length > LARGEST_RECORD:
                file.seek(min(file.tell() + length + 4, os.fstat(file.fileno()).st_size))
                continue
            record = file.read(length)
            if file.read(4) == _checksum(record):
                yield record


def _checksum(data: bytes) -> bytes:
    crc = int(google_crc32c.value(data))
    return (((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF).to_bytes(4, "little")


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Yield each protobuf field's number and bytes. An integer is eight, little-endian."""
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == VARINT:
            number, at = _varint(message, at)
            yield key >> 3, (number % (1 << 64)).to_bytes(8, "little")
            continue
        if key & 7 == DELIMITED:
            size, at = _varint(message, at)
        elif key & 7 in (FIXED_32, FIXED_64):
            size = 4 if key & 7 == FIXED_32 else 8
        else:
            raise ValueError("not protobuf")
        yield key >> 3, message[at : at + size]
        at += size


def _varint(message: bytes, at: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        byte, at = message[at], at + 1
        number |= (byte & 0x7F) << shift
        if byte < 0x80:
            return number, at
    raise ValueError("not protobuf")
