"""Unpacking a stream of files that a job wrote."""

import tarfile
from collections.abc import Iterator
from pathlib import Path
from typing import IO


def unpack(stream: IO[bytes] | None, target: Path) -> None:
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        tar.extractall(target, members=_harmless(tar))


def _harmless(tar: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    """Yield the members that are safe: no device, and no name or link that leads outside."""
    for member in tar:
        names = (member.name, member.linkname)
        is_inside = not any(name.startswith("/") or ".." in name.split("/") for name in names)
        if is_inside and not member.isdev():
            member.mode = member.mode & 0o755 | 0o600
            yield member
