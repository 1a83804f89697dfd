"""Unpack a tar stream. Only files and folders are made, and only inside the target."""

import os
import tarfile
from typing import Any

from trainops_parts.index import is_plain_name, local_name
from trainops_parts.streams import Reader


def unpack(reader: Reader, folder: str) -> None:
    """Unpack into a new folder. Raise ValueError for an archive that split could not make."""
    os.mkdir(folder)
    source: Any = reader
    try:
        archive: Any = tarfile.TarFile(fileobj=source, encoding="utf-8")
        for member in iter(archive.next, None):
            _extract(member, reader, folder)
            archive.members.clear()  # tarfile would keep every header.
    except (tarfile.TarError, OverflowError) as error:
        raise ValueError(str(error)) from None


def _extract(member: tarfile.TarInfo, reader: Reader, folder: str) -> None:
    steps = local_name(member.name).split("/")
    if not all(map(is_plain_name, steps)):
        raise ValueError(f"{member.name!r} is not a path inside the folder")
    if not (member.isdir() or member.isreg()) or member.issparse():
        raise ValueError(f"{member.name!r} is neither a plain file nor a folder")
    path = os.path.join(folder, *steps)
    mode = 0o777 if member.mode & 0o100 else 0o666
    try:
        os.makedirs(path if member.isdir() else os.path.dirname(path), exist_ok=True)
        if member.isdir():
            return
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if sum(map(file.write, reader.take(member.size))) != member.size:
                raise ValueError(f"it ends inside {member.name!r}")
    except (FileExistsError, NotADirectoryError):
        raise ValueError(f"{member.name!r} clashes with an earlier name in it") from None
    os.utime(path, (member.mtime, member.mtime))
