"""The files in an output folder, and those that an `outputs` pattern names."""

import contextlib
import fnmatch
import os
import stat
from typing import Dict, Iterable, List, NamedTuple, Optional, Sequence

from trainops_supervisor import folder


class Stamp(NamedTuple):
    """It changes when a file is written, and not when the file is renamed, linked or chowned."""

    size: int
    modified: int


def scan(output_dir: str) -> Dict[str, Stamp]:
    """Return the regular files by name, with those that links reach inside the folder.

    A link to a folder is followed, but not from below another, so circles and mazes end.
    """
    top = os.path.realpath(output_dir)
    found: Dict[str, Stamp] = {}
    waiting = [] if os.path.islink(output_dir) else [(top, False)]
    for parent, is_linked in waiting:
        for path in _entries(parent):
            with contextlib.suppress(OSError):
                status, is_link = os.stat(path), os.path.islink(path)
                if is_link and not folder.is_within(os.path.realpath(path), top):
                    continue
                if stat.S_ISREG(status.st_mode):
                    status = _fresh(path) or status
                    found[folder.name_of(path, top)] = Stamp(status.st_size, status.st_mtime_ns)
                elif stat.S_ISDIR(status.st_mode) and not is_link:
                    waiting.append((path, is_linked))
                elif stat.S_ISDIR(status.st_mode) and not (is_linked or _leads_up(path)):
                    waiting.append((path, True))
    return found


def matches(pattern: str, names: Iterable[str]) -> Dict[str, List[str]]:
    """Return the files and folders that a glob matches, each with the files that it stands for."""
    wanted = [part for part in pattern.split("/") if part not in ("", ".")]
    found: Dict[str, List[str]] = {}
    for name in names:
        parts = name.split("/")
        depths = range(1, len(parts) + (not pattern.endswith("/")))
        depth = next((depth for depth in depths if _fits(parts[:depth], wanted)), None)
        if depth:
            found.setdefault("/".join(parts[:depth]), []).append(name)
    return found


def _fits(parts: Sequence[str], pattern: Sequence[str]) -> bool:
    if not (parts and pattern):
        return not parts and all(each == "**" for each in pattern)
    is_hidden = parts[0].startswith(".") and not pattern[0].startswith(".")
    if pattern[0] == "**":
        return _fits(parts, pattern[1:]) or (not is_hidden and _fits(parts[1:], pattern))
    # A name such as model[best].bin also matches itself.
    is_match = parts[0] == pattern[0] or fnmatch.fnmatchcase(parts[0], pattern[0])
    return is_match and not is_hidden and _fits(parts[1:], pattern[1:])


def _fresh(path: str) -> Optional[os.stat_result]:
    """An NFS client may give a size and a time that are a minute old, until the file is opened."""
    with contextlib.suppress(OSError), open(path, "rb", buffering=0) as file:
        return os.fstat(file.fileno())
    return None


def _entries(parent: str) -> List[str]:
    try:
        return [os.path.join(parent, name) for name in sorted(os.listdir(parent))]
    except OSError:
        return []


def _leads_up(link: str) -> bool:
    return folder.is_within(os.path.realpath(os.path.dirname(link)), os.path.realpath(link))
