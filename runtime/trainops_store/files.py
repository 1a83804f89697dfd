"""Files on this machine, and their names in a store."""

import hashlib
import os
import re
import stat
from typing import Iterator, NamedTuple, Optional, Tuple

from trainops_store.errors import Unsuitable, on_disk

PARTIAL = re.compile(r"\.trainops-[0-9a-f]{16}\.partial")


class File(NamedTuple):
    name: str
    size: int


def path_of(root: str, name: str) -> str:
    """Return the path for a key's name. It is UTF-8 even on Python 3.6 with no locale."""
    return os.path.join(root, os.fsdecode(name.encode())) if name else root


def partial_of(path: str) -> str:
    """The partial file of a download. It is beside the target, so that a rename finishes it."""
    folder, name = os.path.split(path)
    digest = hashlib.sha256(os.fsencode(name)).hexdigest()[:16]
    return os.path.join(folder, ".trainops-{}.partial".format(digest))


def name_of(path: str) -> Optional[str]:
    try:
        return os.fsencode(os.path.basename(path)).decode()
    except UnicodeDecodeError:
        return None


def is_within(path: str, real_root: str) -> bool:
    return os.path.join(os.path.realpath(path), "").startswith(os.path.join(real_root, ""))


def walk(root: str, live: bool, leave_out: str) -> Iterator[File]:
    """The regular files at or below `root`. Links are followed.

    When `live`, they are followed only within it, and one to a folder not from below another: the
    judge lists the same files.
    """
    real_root, left_out = os.path.realpath(root), os.path.realpath(leave_out)

    def below(folder: str, prefix: str, above: Tuple[str, ...], is_linked: bool) -> Iterator[File]:
        real = os.path.realpath(folder)
        if real in above or (above and real == left_out):
            return
        for path, status in _entries(folder, live):
            name = name_of(path)
            if live and (name is None or (os.path.islink(path) and not is_within(path, real_root))):
                continue
            if name is None:
                shown = os.fsencode(path).decode(errors="backslashreplace")
                raise Unsuitable(shown, "its name is not UTF-8, as a key must be", "Rename it.")
            if status is None:
                yield File(prefix + name, 0)  # It vanished, as whoever opens it will find.
            elif stat.S_ISDIR(status.st_mode):
                is_link = os.path.islink(path)
                if not (live and is_link and is_linked):
                    yield from below(
                        path, prefix + name + "/", (*above, real), is_linked or is_link
                    )
            elif stat.S_ISREG(status.st_mode) and not PARTIAL.fullmatch(name):
                yield File(prefix + name, status.st_size)

    if os.path.isdir(root):
        return below(root, "", (), False)
    with on_disk(root):
        return iter([File("", os.path.getsize(root))])


def _entries(folder: str, live: bool) -> Iterator[Tuple[str, Optional[os.stat_result]]]:
    with on_disk(folder):
        try:
            names = sorted(os.listdir(folder))
        except (FileNotFoundError, NotADirectoryError):
            if not live:
                raise
            names = []
    for name in names:
        path = os.path.join(folder, name)
        with on_disk(path):
            try:
                status: Optional[os.stat_result] = os.stat(path)
            except OSError as error:
                if live and os.path.islink(path):
                    continue
                if not (live and isinstance(error, (FileNotFoundError, NotADirectoryError))):
                    raise
                status = None
        yield path, status
