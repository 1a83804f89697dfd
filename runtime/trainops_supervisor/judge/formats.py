"""Tell a whole model file from a cut one, without loading it.

A file is checked only if it has both the name and the first bytes of a format. So a file of another
format under such a name passes.
"""

import glob
import json
import mmap
import os
import re
import struct
import zipfile
from typing import IO, Callable, Dict, Iterator, List, Optional, Tuple

from trainops_supervisor import protobuf
from trainops_supervisor.judge import pickles

LARGEST_HEADER = 100 * 10**6
ZIP_MAGIC = b"PK\x03\x04"
ZIP_END, ZIP_END_BYTES = b"PK\x05\x06", 22
LEGACY_TORCH_MAGIC = b"\x80\x02\x8a\x0a"
HDF5_MAGIC = b"\x89HDF\r\n\x1a\n"
TABLE_MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
TABLE_FOOTER = 48
META_GRAPHS, SAVER_DEF = 2, 3
NUM_SHARDS, SHARD_ID, OFFSET, SIZE = 1, 3, 4, 5
CUT, MISSING = "is cut short", "is missing"
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, RecursionError, struct.error)


class Broken(Exception):
    """A file is not whole. It may be another than the one that was asked about."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(problem)
        self.path = path
        self.problem = problem


def check(path: str) -> None:
    """Raise Broken unless the file, and those that it needs, are whole."""
    if path.endswith(".distcp") and os.path.isfile(path) and not os.path.getsize(path):
        # A rank with nothing to save leaves an empty part.
        if not glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "__*.metadata")):
            _distributed_metadata(os.path.join(os.path.dirname(path), ".metadata"))
        return
    for pattern, check_format in _FORMATS:
        if re.search(pattern, os.path.basename(path)):
            _require(path)
            with open(path, "rb") as file:
                try:
                    check_format(path, file, os.fstat(file.fileno()).st_size)
                except MALFORMED as error:
                    raise Broken(path, CUT) from error


def _require(path: str, size: int = 1) -> None:
    if not os.path.isfile(path):
        raise Broken(path, MISSING)
    if os.path.getsize(path) < size:
        raise Broken(path, CUT if os.path.getsize(path) else "is empty")


def _safetensors(path: str, file: IO[bytes], size: int) -> None:
    """The header's length in eight bytes, the header in JSON, and the tensors."""
    start = file.read(9)
    length = int.from_bytes(start[:8], "little")
    if size < 9 and b"\0" in start:
        raise Broken(path, CUT)
    if start[8:] == b"{" and length < LARGEST_HEADER:
        header = json.loads((b"{" + file.read(length - 1)).decode())
        ends = [each["data_offsets"][1] for name, each in header.items() if name != "__metadata__"]
        _require(path, 8 + length + max(ends, default=0))


def _zip(path: str, file: IO[bytes], size: int) -> None:
    start = file.read(4)
    if start != ZIP_MAGIC:
        if ZIP_MAGIC.startswith(start):
            raise Broken(path, CUT)
        if start == LEGACY_TORCH_MAGIC:
            file.seek(0)
            _require(path, pickles.legacy_size(file))
        return
    try:
        with zipfile.ZipFile(file) as archive:
            # A cut archive may end with a whole one that it holds, which starts further in.
            is_whole = min(member.header_offset for member in archive.infolist()) == 0
    except (zipfile.BadZipFile, NotImplementedError, OSError):
        is_whole = False
    if not is_whole:
        raise Broken(path, CUT)


def _pickle(path: str, file: IO[bytes], size: int) -> None:
    if re.match(rb"\x80[\x02-\x05]|\x80$", file.read(2)):
        file.seek(0)
        if pickles.is_cut(file, size):
            raise Broken(path, CUT)


def _trainer_state(path: str, file: IO[bytes], size: int) -> None:
    """It grows with every logged step, so only its end is read. Inner braces are indented."""
    if file.read(2) in (b"{", b"{\n"):
        file.seek(max(size - 4, 0))
        if not file.read().rstrip().endswith(b"\n}"):
            raise Broken(path, CUT)


def _distributed(path: str, file: IO[bytes], size: int) -> None:
    """One rank's part of a distributed checkpoint, which is a row of archives."""
    if file.read(4) == ZIP_MAGIC[:size]:
        file.seek(max(size - ZIP_END_BYTES, 0))
        if file.read(4) != ZIP_END:
            raise Broken(path, CUT)
    parent = os.path.dirname(path)
    names = sorted(os.listdir(parent))
    parts = (name for name in names if name.endswith(".distcp"))
    if path == next(p for p in (os.path.join(parent, n) for n in parts) if os.path.getsize(p)):
        for name in [name for name in names if name.endswith(".metadata")] or [".metadata"]:
            _distributed_metadata(os.path.join(parent, name))


def _distributed_metadata(path: str) -> None:
    """A pickle that is written last, and names each part that holds something."""
    _require(path)
    with open(path, "rb") as file:
        _pickle(path, file, os.fstat(file.fileno()).st_size)
        file.seek(0)
        parts = set(re.findall(rb"__\d+_\d+\.distcp", file.read(LARGEST_HEADER)))
    for name in sorted(parts):
        _require(os.path.join(os.path.dirname(path), name.decode()))


def _hdf5(path: str, file: IO[bytes], size: int) -> None:
    """The superblock gives the address of the file's end."""
    start = file.read(52)
    if start.startswith(HDF5_MAGIC) and start[8] <= 3:
        width, at = (start[13], 40 + 4 * start[8]) if start[8] < 2 else (start[9], 28)
        if width == 8:
            _require(path, struct.unpack_from("<Q", start, at)[0])


def _shard_index(path: str, file: IO[bytes], size: int) -> None:
    """`weight_map` gives each tensor's file."""
    data = file.read(LARGEST_HEADER)
    if b'"weight_map"' in data or re.match(rb'\s*\{\s*"metadata"', data):
        for name in sorted(set(json.loads(data.decode()).get("weight_map", {}).values())):
            shard = os.path.join(os.path.dirname(path), name)
            _require(shard)
            if not shard.endswith(".json"):
                check(shard)


def _numbered_shard(path: str, file: IO[bytes], size: int) -> None:
    stem, _, total, suffix = re.findall(r"(?s)(.*)-(\d{5})-of-(\d{5})(\.\w+)$", path)[0]
    paths = ["{}-{:05d}-of-{}{}".format(stem, n, total, suffix) for n in range(int(total) + 1)]
    for shard in paths[:-1] if os.path.exists(paths[0]) else paths[1:]:  # Most count from 1.
        _require(shard)


def _saved_model(path: str, file: IO[bytes], size: int) -> None:
    """A version and graphs. A graph that has a saver needs the checkpoint in variables/."""
    if file.read(3) not in (b"\x08\x01\x12", b"\x08\x01"):
        return
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        graphs = [span[2:] for span in protobuf.spans(data, 0, size) if span[0] == META_GRAPHS]
        parts = [span[0] for graph in graphs for span in protobuf.spans(data, *graph)]
    if not graphs:
        raise Broken(path, CUT)
    if SAVER_DEF in parts:
        check(os.path.join(os.path.dirname(path), "variables", "variables.index"))


def _variables(path: str, file: IO[bytes], size: int) -> None:
    graph = os.path.join(os.path.dirname(os.path.dirname(path)), "saved_model.pb")
    if os.path.basename(os.path.dirname(path)) == "variables" and not os.path.exists(graph + "txt"):
        _require(graph)


def _checkpoint_index(path: str, file: IO[bytes], size: int) -> None:
    """A LevelDB table. Its first entry counts the data files, and the others place tensors."""
    if file.read(2) != b"\0\0" or size > LARGEST_HEADER:  # The first key is empty.
        return
    table, prefix = b"\0\0" + file.read(), path[: -len(".index")]
    if not table.endswith(TABLE_MAGIC):
        data_name = os.path.basename(prefix) + ".data-"
        if any(name.startswith(data_name) for name in os.listdir(os.path.dirname(path))):
            raise Broken(path, CUT)
        return
    entries = (_integers(value) for value in _table_values(table))
    shards = next(entries, {}).get(NUM_SHARDS, 0)
    ends: Dict[int, int] = {}
    for entry in entries:
        shard = entry.get(SHARD_ID, 0)
        ends[shard] = max(ends.get(shard, 0), entry.get(OFFSET, 0) + entry.get(SIZE, 0))
    for shard in range(shards):
        _require("{}.data-{:05d}-of-{:05d}".format(prefix, shard, shards), ends.get(shard, 0))


def _integers(message: bytes) -> Dict[int, int]:
    return {number: int.from_bytes(data[:8], "little") for number, data in protobuf.fields(message)}


def _table_values(table: bytes) -> Iterator[bytes]:
    """The footer places the metaindex and the index block, and that places the data blocks."""
    at = len(table) - TABLE_FOOTER
    for _ in range(2):
        at = protobuf.varint(table, at)[1]
    for handle in _block_values(table, table[at:]):
        yield from _block_values(table, handle)


def _block_values(table: bytes, handle: bytes) -> Iterator[bytes]:
    at, rest = protobuf.varint(handle, 0)
    end = at + protobuf.varint(handle, rest)[0]
    if table[end]:  # It is compressed, which TensorFlow does not do by itself.
        return
    end -= 4 * (struct.unpack_from("<I", table, end - 4)[0] + 1)
    while at < end:
        at = protobuf.varint(table, at)[1]
        key_size, at = protobuf.varint(table, at)
        value_size, at = protobuf.varint(table, at)
        at += key_size + value_size
        yield table[at - value_size : at]


def checkpoint_of(path: str) -> Optional[str]:
    """Return the index that a checkpoint's data file belongs to, if it is one."""
    prefix, is_data = re.subn(r"\.data-\d{5}-of-\d{5}$", "", path)
    return prefix + ".index" if is_data else None


_FORMATS: List[Tuple[str, Callable[[str, IO[bytes], int], None]]] = [
    (r"\.safetensors$", _safetensors),
    (r"\.(pt|pth|ckpt|keras|bin|npz|pth\.tar|pt2)$", _zip),
    (r"\.(pdparams|pdopt)$|^random_states_\d+\.pkl$", _pickle),
    (r"^trainer_state\.json$", _trainer_state),
    (r"\.distcp$", _distributed),
    (r"\.(h5|hdf5|keras)$", _hdf5),
    (r"\.index\.json$", _shard_index),
    (r"-\d{5}-of-\d{5}\.safetensors$|^pytorch_model-\d{5}-of-\d{5}\.bin$", _numbered_shard),
    (r"^saved_model\.pb$", _saved_model),
    (r"^variables\.index$", _variables),
    (r"\.index$", _checkpoint_index),
]
