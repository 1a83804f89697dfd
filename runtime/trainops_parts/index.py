"""The index: what was split, and the size and SHA-256 of each part and of the whole."""

import json
import os
import re
from typing import Any, List, NamedTuple, Optional

from trainops_parts.errors import PartsError, explained

FORMAT = 1
# Neither may match `part*`.
INDEX_NAME = "trainops-parts.json"
SCRIPT_NAME = "join_parts.py"


class Part(NamedTuple):
    name: str
    size: int
    sha256: str


class Index(NamedTuple):
    name: str
    is_folder: bool
    size: int
    sha256: str
    parts: List[Part]


def part_name(number: int, count: int) -> str:
    """Name a part. Numbers are padded to one width, so that `part*` sorts them in order."""
    return "part" + str(number).zfill(max(4, len(str(count))))


def is_part_name(name: str) -> bool:
    return re.fullmatch(r"part[0-9]{4,}", name) is not None


def is_plain_name(name: str) -> bool:
    """Whether it names something directly inside a folder, on this system."""
    return name not in ("", ".", "..") and "\0" not in name and os.path.basename(name) == name


def local_name(name: str) -> str:
    """Turn a stored UTF-8 name into a file name, also on Python 3.6 in the C locale."""
    return os.fsdecode(name.encode("utf-8", "surrogateescape"))


def stored_name(name: str) -> str:
    return os.fsencode(name).decode("utf-8", "surrogateescape")


def index_text(index: Index) -> str:
    """Return the index as ASCII JSON, with a line for each part."""
    head = {
        "format": FORMAT,
        "name": stored_name(index.name),
        "kind": "folder" if index.is_folder else "file",
        "size": index.size,
        "sha256": index.sha256,
    }
    keys = "".join(f'  "{key}": {json.dumps(value)},\n' for key, value in head.items())
    parts = ",\n".join("    " + json.dumps(part._asdict()) for part in index.parts)
    return "{\n" + keys + '  "parts": [\n' + parts + "\n  ]\n}\n"


def read_index(folder: str) -> Optional[Index]:
    path = os.path.join(folder, INDEX_NAME)
    if not os.path.lexists(path):
        return None
    with explained(path), open(path, "rb") as file:
        return parse_index(file.read(), path)


def parse_index(data: bytes, where: str) -> Index:
    remedy = "Copy the index again from where it was made, or split again."
    try:
        document = json.loads(data)
        version = _field(document, "format", int)
        if version != FORMAT:
            problem = f"is in format {version}, and this release reads format {FORMAT}"
            raise PartsError(where, problem, f"Upgrade trainops, or run the parts' {SCRIPT_NAME}.")
        return _checked(document)
    except json.JSONDecodeError as error:
        raise PartsError(f"{where}:{error.lineno}", f"is not JSON ({error.msg})", remedy) from None
    except (ValueError, RecursionError) as error:
        raise PartsError(where, f"is damaged: {error}", remedy) from None


def _checked(document: Any) -> Index:
    name, kind = _field(document, "name", str), _field(document, "kind", str)
    if not is_plain_name(name):
        raise ValueError(f"the name {name!r} is not that of one file or folder")
    if kind not in ("file", "folder"):
        raise ValueError(f"the kind {kind!r} is neither file nor folder")
    entries = _field(document, "parts", list)
    parts = [Part(_field(e, "name", str), _field(e, "size", int), _digest(e)) for e in entries]
    for number, part in enumerate(parts, 1):
        expected = part_name(number, len(parts))
        if part.name != expected:
            raise ValueError(f"it lists {part.name!r} where {expected} belongs")
    size = _field(document, "size", int)
    if not parts or sum(part.size for part in parts) != size:
        raise ValueError(f"its parts do not add up to {size:,} bytes")
    return Index(local_name(name), kind == "folder", size, _digest(document), parts)


def _field(mapping: Any, key: str, kind: type) -> Any:
    value = mapping.get(key) if isinstance(mapping, dict) else None
    if type(value) is not kind:
        noun = {int: "a whole number", str: "text", list: "a list"}[kind]
        raise ValueError(f'"{key}" is missing or is not {noun}')
    return value


def _digest(mapping: Any) -> str:
    digest: str = _field(mapping, "sha256", str).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", digest):
        raise ValueError(f"{digest!r} is not a SHA-256")
    return digest
