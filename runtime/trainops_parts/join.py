"""Join parts into the original file or folder. It appears verified and complete, or never."""

import filecmp
import hashlib
import os
from typing import ContextManager, Iterator, List, NamedTuple, Optional, Tuple

from trainops_parts.errors import PartsError, RefusedError, explained, first_few
from trainops_parts.faults import Paths, in_order, raise_on_faults, sizes_match
from trainops_parts.index import INDEX_NAME, SCRIPT_NAME, Index, is_part_name, read_index
from trainops_parts.scratch import scratch_folder
from trainops_parts.streams import Hasher, Progress, Reader, chunks_of
from trainops_parts.unpack import unpack

__all__ = ["Joined", "PartsError", "is_split", "join", "original"]


class Joined(NamedTuple):
    path: str
    is_folder: bool
    size: int
    sha256: str
    parts: int
    verified: bool
    was_there: bool
    warnings: List[str]


def is_split(folder: str) -> bool:
    """Whether the folder has our index, or holds nothing but partNNNN files."""
    if not os.path.isdir(folder):
        return False
    with explained(folder):
        names = os.listdir(folder)
        return INDEX_NAME in names or 0 < len(names) == len(parts_in(folder))


def original(folder: str) -> Tuple[Optional[str], bool]:
    """The name of what was split, if an index tells it, and whether that was a folder."""
    index = read_index(folder)
    return (index.name, index.is_folder) if index else (None, False)


def join(folder: str, target: str, progress: Progress = None) -> Joined:
    """Make `target`. If it exists it is left alone, and must be what the parts hold."""
    return join_folder(folder, read_index(folder), target, progress)


def parts_in(folder: str) -> List[str]:
    names = filter(is_part_name, os.listdir(folder))
    return sorted(name for name in names if os.path.isfile(os.path.join(folder, name)))


def join_folder(
    folder: str, index: Optional[Index], target: str, progress: Progress = None
) -> Joined:
    if not os.path.isdir(folder):
        problem = "is not a folder" if os.path.exists(folder) else "does not exist"
        raise RefusedError(folder, problem, "Name the folder that holds part0001 and the rest.")
    with explained(folder):
        names = set(parts_in(folder))
        if index is None:
            return _join_unindexed(folder, sorted(names), target, progress)
    paths = [os.path.join(folder, p.name) if p.name in names else None for p in index.parts]
    joined = join_paths(folder, index, paths, target, progress)
    stale = sorted(names - {part.name for part in index.parts})
    if stale:
        joined.warnings.append(f"left out {first_few(stale)}, which the index does not list")
    return joined


def join_paths(
    where: str, index: Index, paths: Paths, target: str, progress: Progress = None
) -> Joined:
    """Join parts wherever they are. `where` is their place in messages."""
    with explained(target, index.size):
        _check_target(target, index.is_folder, index.size)
        if not sizes_match(index, paths):
            # Read the others too, so that one message names all that must be sent again.
            raise_on_faults(where, index, paths, _copy(paths, None, False, index.size, progress)[0])
        with _scratch_beside(target) as work:
            made = os.path.join(work, "joined")
            digests, whole, flaw = _copy(paths, made, index.is_folder, index.size, progress)
            raise_on_faults(where, index, paths, digests)
            if whole != index.sha256 or not sizes_match(index, paths):
                problem = "each part has its SHA-256, but the whole is not what the index says"
                raise PartsError(where, problem, "The index was changed. Copy it again.")
            if flaw:
                problem = f"the folder's archive is refused: {flaw}"
                raise PartsError(where, problem, "Split the folder again with artifact.split.")
            was_there = _publish(made, target)
    return Joined(target, index.is_folder, index.size, whole, len(paths), True, was_there, [])


def _join_unindexed(folder: str, names: List[str], target: str, progress: Progress) -> Joined:
    if not names:
        problem = f"holds neither parts nor {INDEX_NAME}"
        raise RefusedError(folder, problem, "Name the folder that holds part0001 and the rest.")
    paths = in_order(folder, names)
    size = sum(map(os.path.getsize, paths))
    with explained(target, size):
        _check_target(target, False, size)
        with _scratch_beside(target) as work:
            made = os.path.join(work, "joined")
            _, whole, _ = _copy(list(paths), made, False, size, progress)
            was_there = _publish(made, target)
    warning = (
        f"there is no {INDEX_NAME}, so the parts were not verified: "
        "a corrupt, swapped or stale part, or a missing last one, would go unnoticed"
    )
    if os.path.exists(os.path.join(folder, SCRIPT_NAME)):
        warning += f" ({SCRIPT_NAME} carries the index, and does verify them)"
    return Joined(target, False, size, whole, len(paths), False, was_there, [warning])


def _scratch_beside(target: str) -> ContextManager[str]:
    parent, name = os.path.split(os.path.abspath(target))
    # The target's own name may leave no room for a suffix.
    tag = hashlib.sha256(os.fsencode(name)).hexdigest()[:12]
    return scratch_folder(os.path.join(parent, f".trainops-join-{tag}"), target)


def _copy(
    paths: Paths, made: Optional[str], is_folder: bool, size: int, progress: Progress
) -> Tuple[List[str], str, str]:
    """Write `made`. Return each part's SHA-256, the whole's, and any flaw in the archive."""

    def read() -> Iterator[bytes]:
        done = 0
        for path in paths:
            for chunk in chunks_of(path) if path else ():
                each.add(chunk)
                whole.add(chunk)
                done += len(chunk)
                if progress:
                    progress(done, size)
                yield chunk
            each.end_segment()
        whole.end_segment()

    flaw = ""
    with Hasher() as each, Hasher() as whole:
        chunks = read()
        if made and is_folder:
            try:
                unpack(Reader(chunks), made)
            except ValueError as error:
                flaw = str(error)  # Most likely a corrupt part, which its hash will name.
        elif made:
            with open(made, "wb") as file:
                file.writelines(chunks)
        for _ in chunks:
            pass
    return each.digests, whole.digests[0], flaw


def _check_target(target: str, is_folder: bool, size: int) -> None:
    if not os.path.lexists(target) or (is_folder and os.path.isdir(target)):
        return
    if os.path.isdir(target):
        remedy = f"Name the file to make, such as {os.path.join(target, 'model.bin')}."
        raise RefusedError(target, "is a folder, and the parts hold a file", remedy)
    if is_folder or not os.path.isfile(target) or os.path.getsize(target) != size:
        raise _in_the_way(target)


def _publish(made: str, target: str) -> bool:
    """Move `made` to `target`. Return True if the same content was already there."""
    if os.path.lexists(target):
        if _same(made, target):
            return True
        if not (os.path.isdir(made) and os.path.isdir(target)) or os.listdir(target):
            raise _in_the_way(target)
        os.rmdir(os.path.realpath(target))
    os.rename(made, os.path.realpath(target))
    return False


def _same(ours: str, theirs: str) -> bool:
    if not os.path.isdir(ours):
        filecmp.clear_cache()  # It goes by size and time.
        return os.path.isfile(theirs) and filecmp.cmp(ours, theirs, shallow=False)
    names = sorted(os.listdir(ours))
    if not os.path.isdir(theirs) or names != sorted(os.listdir(theirs)):
        return False
    return all(_same(os.path.join(ours, name), os.path.join(theirs, name)) for name in names)


def _in_the_way(target: str) -> RefusedError:
    problem = "exists, and is not what the parts hold"
    return RefusedError(target, problem, "It was left alone. Move it, or choose another name.")
