"""Layers whose bytes depend only on their files' names, modes and contents."""

import hashlib
import os
import stat
import tarfile
import tempfile
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path, PurePosixPath

from zlib_ng import gzip_ng

from trainops.images import oci

MTIME = 946684800
"""The time of every file: 2000-01-01. A ZIP file cannot hold one before 1980."""
BLOCK = 4 * 2**20
LEVEL = 2
MOST_THREADS = 32


def tar_of(folder: Path, target: str = "/") -> Iterator[bytes]:
    """Yield an archive that puts a folder's contents at `target`, owned by root."""
    top = PurePosixPath(target).relative_to("/")
    for parent in reversed([top, *top.parents][:-1]):
        yield header(str(parent), tarfile.DIRTYPE, 0o755)
    yield from _members(str(folder), f"{top}/" if top.name else "")
    yield bytes(2 * tarfile.BLOCKSIZE)


def header(name: str, kind: bytes, mode: int, size: int = 0, link: str = "") -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.mode, member.size, member.linkname = kind, mode, size, link
    member.mtime = MTIME
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8")


def file_member(name: str, mode: int, size: int, content: Iterable[bytes]) -> Iterator[bytes]:
    yield header(name, tarfile.REGTYPE, mode, size)
    yield from content
    yield bytes(-size % tarfile.BLOCKSIZE)


def compress(tar: Iterable[bytes], scratch: Path) -> tuple[oci.Blob, str]:
    """Write a layer to a file in `scratch`. Return it, with the digest of its archive.

    Each block is a gzip member of its own, so the number of cores does not change the result.
    """
    plain, threads = hashlib.sha256(), min(os.cpu_count() or 1, MOST_THREADS)

    def members(pool: ThreadPoolExecutor) -> Iterator[bytes]:
        pending: deque[Future[bytes]] = deque()
        for block in _blocks(tar):
            pending.append(pool.submit(gzip_ng.compress, block, LEVEL, mtime=0))
            plain.update(block)
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        yield from (member.result() for member in pending)

    with ThreadPoolExecutor(threads) as pool:
        return write(oci.GZIP, members(pool), scratch), f"sha256:{plain.hexdigest()}"


def write(media_type: str, chunks: Iterable[bytes], scratch: Path) -> oci.Blob:
    whole = hashlib.sha256()
    with tempfile.NamedTemporaryFile(dir=scratch, delete=False) as file:
        for chunk in chunks:
            whole.update(chunk)
            file.write(chunk)
        return oci.Blob(media_type, f"sha256:{whole.hexdigest()}", file.tell(), Path(file.name))


def _members(folder: str, prefix: str) -> Iterator[bytes]:
    for entry in sorted(os.scandir(folder), key=lambda entry: os.fsencode(entry.name)):
        name, status = prefix + entry.name, entry.stat(follow_symlinks=False)
        mode = stat.S_IMODE(status.st_mode)
        if entry.is_symlink():
            link = os.readlink(entry)  # noqa: PTH115 (a Path would tidy its text)
            yield header(name, tarfile.SYMTYPE, 0o777, link=link)
        elif entry.is_dir():
            yield header(name, tarfile.DIRTYPE, mode)
            yield from _members(entry.path, f"{name}/")
        else:
            with Path(entry).open("rb", buffering=0) as file:
                yield from file_member(name, mode, status.st_size, oci.chunks_of(file))


def _blocks(chunks: Iterable[bytes]) -> Iterator[bytearray]:
    block = bytearray()
    for chunk in chunks:
        block += chunk
        while len(block) >= BLOCK:
            rest = block[BLOCK:]
            del block[BLOCK:]
            yield block
            block = rest
    if block:
        yield block
