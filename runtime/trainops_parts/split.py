"""Split a file or folder into parts, an index and a join script."""

import os
from contextlib import suppress
from typing import Iterator, List, NamedTuple, Optional, Tuple

from trainops_parts.errors import PartsError, RefusedError, explained, first_few
from trainops_parts.index import (
    INDEX_NAME,
    SCRIPT_NAME,
    Index,
    Part,
    index_text,
    is_part_name,
    part_name,
    read_index,
)
from trainops_parts.pack import changed, pack, packed_size, steady_chunks
from trainops_parts.scratch import scratch_folder
from trainops_parts.script import script_text
from trainops_parts.streams import Hasher, Progress, Reader

# More than this is a size with no unit, and would swamp the folder.
MOST_PARTS = 99999


class Split(NamedTuple):
    made: Index
    warnings: List[str]


def split(
    source: str, part_size: int, out: str, overwrite: bool = False, progress: Progress = None
) -> Split:
    """Split `source` into `out`. `overwrite` replaces another split's files, and no others."""
    with explained(source):
        size = _size_of(source, out)
    count = max(1, -(-size // part_size))
    if count > MOST_PARTS:
        problem = f"would make {count:,} parts of {part_size:,} bytes"
        remedy = f"Give a larger size, with its unit, such as 50MiB. The most is {MOST_PARTS:,}."
        raise RefusedError(source, problem, remedy)
    sizes = [part_size] * (count - 1) + [size - part_size * (count - 1)]
    parts = [Part(part_name(number, count), each, "") for number, each in enumerate(sizes, 1)]
    name = os.path.basename(os.path.abspath(source))
    planned = Index(name, os.path.isdir(source), size, "", parts)
    with explained(out, size):
        _check_output_folder(source, out)
        if not overwrite:
            _refuse_other_split(out, planned)
        with scratch_folder(os.path.join(out, ".trainops-split"), out) as work:
            chunks = pack(source, out) if planned.is_folder else steady_chunks(source, size)
            index = _write_parts(source, chunks, planned, work, progress)
            if not overwrite:
                _refuse_other_split(out, index)
            warnings = _write_companions(index, part_size, work, None if overwrite else out)
            _move_in(work, out)
    return Split(index, warnings)


def _size_of(source: str, out: str) -> int:
    if os.path.isdir(source):
        return packed_size(source, out)
    if not os.path.isfile(source):
        problem = "is not a plain file" if os.path.exists(source) else "does not exist"
        raise RefusedError(source, problem, "Name the file or folder to split.")
    return os.path.getsize(source)


def _taken(out: str) -> List[str]:
    """What in `out` has a name that a split uses, or that `cat part*` would take."""
    names = os.listdir(out) if os.path.isdir(out) else []
    return sorted(n for n in names if n.startswith("part") or n in (INDEX_NAME, SCRIPT_NAME))


def _check_output_folder(source: str, out: str) -> None:
    if os.path.lexists(out) and not os.path.isdir(out):
        raise RefusedError(out, "is not a folder", "Name a new or empty folder for the parts.")
    remedy = "Move it, or choose another folder for the parts."
    for name in _taken(out):
        path = os.path.join(out, name)
        if not os.path.isfile(path) or (name.startswith("part") and not is_part_name(name)):
            raise RefusedError(path, "is not a split's file, and would be taken for one", remedy)
        if os.path.samefile(path, source):
            raise RefusedError(path, "is the file to split, and would be replaced", remedy)


def _refuse_other_split(out: str, index: Index) -> None:
    """Raise if `out` holds another split. Hashes are compared once `index` has them."""
    taken = _taken(out)
    there = None
    with suppress(PartsError):
        there = read_index(out)
    if there and _outline(there) == _outline(index) and index.sha256 in ("", there.sha256):
        ours = {INDEX_NAME, SCRIPT_NAME, *(part.name for part in index.parts)}
        taken = [name for name in taken if name not in ours]
    if taken:
        problem = f"holds files of another split: {first_few(taken)}"
        raise RefusedError(out, problem, "Choose another folder, or replace them with --overwrite.")


def _outline(index: Index) -> Tuple[object, ...]:
    return index.name, index.is_folder, [part.size for part in index.parts]


def _write_parts(
    source: str, chunks: Iterator[bytes], planned: Index, work: str, progress: Progress
) -> Index:
    reader = Reader(chunks)
    with Hasher() as each, Hasher() as whole:
        for part in planned.parts:
            with open(os.path.join(work, part.name), "wb") as file:
                for chunk in reader.take(part.size):
                    each.add(chunk)
                    whole.add(chunk)
                    file.write(chunk)
                    if progress:
                        progress(reader.tell(), planned.size)
            each.end_segment()
        whole.end_segment()
    if reader.tell() != planned.size or reader.read(1):
        raise changed(source)
    parts = [part._replace(sha256=digest) for part, digest in zip(planned.parts, each.digests)]
    return planned._replace(sha256=whole.digests[0], parts=parts)


def _write_companions(index: Index, part_size: int, work: str, keep: Optional[str]) -> List[str]:
    """Write the index and the script, and return warnings. An edited script in `keep` stays."""
    warnings = []
    for name, text in ((INDEX_NAME, index_text(index)), (SCRIPT_NAME, script_text(index))):
        data = text.encode("ascii")
        if keep and name == SCRIPT_NAME and _differs(os.path.join(keep, name), data):
            warnings.append(f"kept the {name} that was there; --overwrite writes a new one")
            continue
        with open(os.path.join(work, name), "wb") as file:
            file.write(data)
        if len(data) > part_size:
            warnings.append(f"{name} needs {len(data):,} bytes, which is more than a part")
    return warnings


def _differs(path: str, data: bytes) -> bool:
    if not os.path.exists(path):
        return False
    with open(path, "rb") as file:
        return file.read(len(data) + 1) != data


def _move_in(work: str, out: str) -> None:
    """Move the files to `out`, in an order that never leaves a part that its index lacks."""
    names = sorted(os.listdir(work), key=lambda name: (name != INDEX_NAME, name))
    for name in _taken(out):
        if is_part_name(name) or (name == SCRIPT_NAME and name in names):
            os.remove(os.path.join(out, name))
    for name in names:
        os.replace(os.path.join(work, name), os.path.join(out, name))
