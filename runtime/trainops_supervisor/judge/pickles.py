"""Read a pickle's opcodes, as torch and Paddle write them. Nothing is ever unpickled."""

import contextlib
import os
import pickletools
import zipfile
from typing import IO, Any, Collection, Dict, Iterator, List, Tuple

MOST_BYTES = 512 * 1024
"""Of a torch file's pickle, only this much is searched. Tensors are not in it."""
MOST_OPCODES = 50 * 1000
_LENGTH_BYTES = {-2: 1, -3: 4, -4: 4, -5: 8}
"""By pickletools' code for an argument that begins with its length."""
_OPCODES = {each.code.encode("latin-1"): each for each in pickletools.opcodes}
_STORAGE_BYTES = {
    "Double": 8,
    "Long": 8,
    "Float": 4,
    "Int": 4,
    "Half": 2,
    "BFloat16": 2,
    "Short": 2,
}
_CONSTANTS = {"NEWTRUE": True, "NEWFALSE": False}
_ENDS_OF_MARKS = ("SETITEMS", "APPENDS", "ADDITEMS", "TUPLE", "LIST", "DICT", "FROZENSET")


def is_cut(file: IO[bytes], size: int) -> bool:
    """Whether the file ends inside the pickle that begins here. Its data is skipped, not read."""
    for _ in range(MOST_OPCODES):
        code = file.read(1)
        opcode = _OPCODES.get(code)
        if opcode is None or opcode.name == "STOP":
            return not code
        length = opcode.arg.n if opcode.arg else 0
        if length == pickletools.UP_TO_NEWLINE:
            for _ in range(2 if opcode.name in ("GLOBAL", "INST") else 1):
                file.readline(MOST_BYTES)
            continue
        if length in _LENGTH_BYTES:
            length = int.from_bytes(file.read(_LENGTH_BYTES[length]), "little")
        if file.tell() + length >= size:
            return True
        file.seek(length, os.SEEK_CUR)
    file.seek(size - 1)
    return file.read(1) != b"."  # STOP


def legacy_size(file: IO[bytes]) -> int:
    """Return the least size of a file in torch's format from before 1.6. Raises ValueError if cut.

    It is five pickles, and then each storage that the fourth has named, after its length.
    """
    sizes: Dict[str, int] = {}
    for _ in range(5):
        memo: Dict[Any, Any] = {}
        recent: List[Any] = [None] * 7
        for opcode, argument, _ in pickletools.genops(file):
            if opcode.name.endswith("PUT"):
                memo[argument] = recent[-1]
                continue
            if opcode.name == "BINPERSID" and recent[0] == "storage":
                _, kind, key, _, count = recent[:5]
                width = _STORAGE_BYTES.get(str(kind).rpartition(" ")[2][: -len("Storage")], 1)
                sizes[key] = 8 + count * width
            recent = [*recent[1:], memo.get(argument) if opcode.name.endswith("GET") else argument]
    return file.tell() + sum(sizes.values())


def values(path: str, keys: Collection[str]) -> Dict[str, Any]:
    """Return the first number or boolean that follows each of these keys in a torch file."""
    return {key: value for _, key, value in reversed(list(_pairs(path, keys)))}


def top_values(path: str, keys: Collection[str]) -> Dict[str, Any]:
    """The same, but only from the outermost dict. An optimizer's state has a `step` too."""
    return {key: value for depth, key, value in _pairs(path, keys) if depth <= 1}


def _pairs(path: str, keys: Collection[str]) -> Iterator[Tuple[int, str, Any]]:
    data = _pickle_in(path)
    if not any(key.encode() in data for key in keys):
        return
    memo: Dict[Any, Any] = {}
    depth, last = 0, None
    with contextlib.suppress(ValueError):  # Where the part that was read ends.
        for opcode, argument, _ in pickletools.genops(data):
            name = opcode.name
            if name.endswith("PUT") or name == "MEMOIZE":
                memo[len(memo) if argument is None else argument] = last
            elif name != "FRAME":
                depth += (name == "MARK") - (name in _ENDS_OF_MARKS)
                if last in keys and (name in _CONSTANTS or name.startswith(("BININT", "LONG1"))):
                    yield depth, str(last), _CONSTANTS.get(name, argument)
                text = memo.get(argument) if name.endswith("GET") else argument
                last = text if isinstance(text, str) else None


def _pickle_in(path: str) -> bytes:
    unreadable = (OSError, zipfile.BadZipFile, RuntimeError, EOFError, ValueError)
    with contextlib.suppress(*unreadable), zipfile.ZipFile(path) as archive:
        for member in archive.infolist():
            if member.filename.endswith("/data.pkl") and not member.compress_type:
                with archive.open(member) as file:
                    return file.read(MOST_BYTES)
    return b""
