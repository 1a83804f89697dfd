"""Pack a folder into a tar stream. The same folder gives the same bytes."""

import os
import stat
import tarfile
from typing import Iterator, Tuple

from trainops_parts.errors import PartsError, RefusedError
from trainops_parts.index import stored_name
from trainops_parts.streams import chunks_of

END_OF_ARCHIVE = bytes(2 * tarfile.BLOCKSIZE)


def packed_size(folder: str, out: str) -> int:
    """Return the tar stream's size, or raise if the folder cannot be packed into `out`."""
    members = (member for _, member in _walk(folder, "", (), os.path.realpath(out)))
    return sum(len(_header(m)) + m.size + len(_padding(m)) for m in members) + len(END_OF_ARCHIVE)


def pack(folder: str, out: str) -> Iterator[bytes]:
    for path, member in _walk(folder, "", (), os.path.realpath(out)):
        yield _header(member)
        if member.isreg():
            yield from steady_chunks(path, member.size)
            yield _padding(member)
    yield END_OF_ARCHIVE


def steady_chunks(path: str, size: int) -> Iterator[bytes]:
    """Yield a file's bytes, and raise if it changes meanwhile."""
    before = os.stat(path).st_mtime_ns
    for chunk in chunks_of(path):
        size -= len(chunk)
        yield chunk
    if size or os.stat(path).st_mtime_ns != before:
        raise changed(path)


def changed(path: str) -> PartsError:
    return PartsError(path, "changed while it was read", "Split it when nothing writes to it.")


def _walk(
    folder: str, prefix: str, above: Tuple[str, ...], out: str
) -> Iterator[Tuple[str, tarfile.TarInfo]]:
    """Yield each path and its tar header. Links are followed, as their targets must travel."""
    real = os.path.realpath(folder)
    if real in above:
        raise RefusedError(folder, "is a link to a folder that holds it", "Remove the link.")
    if os.path.commonpath([real, out]) == real:
        problem = f"is inside {folder}, which is being split"
        raise RefusedError(out, problem, "Put the parts somewhere else.")
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        member = _member(path, prefix + stored_name(name))
        yield path, member
        if member.isdir():
            yield from _walk(path, member.name + "/", (*above, real), out)


def _member(path: str, name: str) -> tarfile.TarInfo:
    if os.path.islink(path) and not os.path.exists(path):
        raise RefusedError(path, "is a link to nothing", "Fix or remove the link.")
    facts = os.stat(path)
    member = tarfile.TarInfo(name)
    member.mtime = int(facts.st_mtime)
    member.mode = 0o755 if facts.st_mode & stat.S_IXUSR else 0o644
    if stat.S_ISDIR(facts.st_mode):
        member.type = tarfile.DIRTYPE
    elif stat.S_ISREG(facts.st_mode):
        member.size = facts.st_size
    else:
        raise RefusedError(path, "is neither a plain file nor a folder", "Move it out of the way.")
    return member


def _header(member: tarfile.TarInfo) -> bytes:
    return member.tobuf(tarfile.PAX_FORMAT, "utf-8", "surrogateescape")


def _padding(member: tarfile.TarInfo) -> bytes:
    return bytes(-member.size % tarfile.BLOCKSIZE)
