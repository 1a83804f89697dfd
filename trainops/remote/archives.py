"""Unpacking a stream of files that a job wrote."""

import os
import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def unpack(stream: IO[bytes] | None, target: Path) -> None:
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        tar.extractall(target, members=_harmless(tar, Path(os.path.realpath(target))))
    # A later link can change where an earlier one leads.
    for root, folders, names in os.walk(target):
        for path in (Path(root, name) for name in folders + names):
            if path.is_symlink() and not _is_inside(path, Path(os.path.realpath(target))):
                path.unlink()


def _harmless(tar: tarfile.TarFile, top: Path) -> Iterator[tarfile.TarInfo]:
    """Yield the members that are safe: no device, and no name or link that leads outside.

    Each is judged once those before it are on disk, since they may be links on its way.
    """
    for member in tar:
        path = top / member.name
        link = (path.parent if member.issym() else top) / member.linkname
        is_plain = not (member.name.startswith("/") or ".." in member.name.split("/"))
        if is_plain and _is_inside(path, top) and _is_inside(link, top) and not member.isdev():
            member.mode = member.mode & 0o755 | 0o600
            yield member


def _is_inside(path: Path, top: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(top)
