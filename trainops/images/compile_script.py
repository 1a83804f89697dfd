"""Run by a job's Python, 3.6 or later: `compile_script.py MTIME FILE...` writes each file's .pyc.

Unlike compileall, it writes the time that the file will have in the image, and the same bytes on
every machine.
"""

import marshal
import struct
import sys
from importlib.util import MAGIC_NUMBER, cache_from_source
from pathlib import Path
from types import CodeType


def is_ordered_by_address(value: object, is_in_set: bool = False) -> bool:
    """Before 3.11, the order of a constant such as {None, 1} differs from process to process."""
    if isinstance(value, CodeType):
        return any(map(is_ordered_by_address, value.co_consts))
    if isinstance(value, (tuple, frozenset)):
        is_in_set = is_in_set or isinstance(value, frozenset)
        return any(is_ordered_by_address(item, is_in_set) for item in value)
    return is_in_set and (value is None or value is Ellipsis)


def write_bytecode(path: str, mtime: int) -> None:
    target, source = Path(cache_from_source(path)), Path(path).read_bytes()
    if target.exists():
        target.unlink()  # It may be a link into conda's cache.
    try:
        code = compile(source, path, "exec", dont_inherit=True)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # Packages carry templates, and files for other versions of Python.
    if sys.version_info < (3, 11) and is_ordered_by_address(code):
        return
    flags = b"" if sys.version_info < (3, 7) else bytes(4)
    header = MAGIC_NUMBER + flags + struct.pack("<II", mtime, len(source))
    target.parent.mkdir(exist_ok=True)
    target.write_bytes(header + marshal.dumps(code))


if __name__ == "__main__":
    for name in sys.argv[2:]:
        write_bytecode(name, int(sys.argv[1]))
