"""Find the parts that are missing, corrupt, swapped or of the wrong size."""

import os
from collections import Counter
from typing import Dict, List, Optional

from trainops_parts.errors import PartsError, first_few
from trainops_parts.index import Index, Part, part_name

# For each part of an index, in order: its file, or None if there is none.
Paths = List[Optional[str]]


def sizes_match(index: Index, paths: Paths) -> bool:
    return all(
        path and os.path.getsize(path) == part.size for part, path in zip(index.parts, paths)
    )


def raise_on_faults(where: str, index: Index, paths: Paths, digests: List[str]) -> None:
    owners = {part.sha256: part.name for part in index.parts}
    faults = [
        f"{part.name} {_fault(part, path, owners.get(digest))}"
        for part, path, digest in zip(index.parts, paths, digests)
        if path is None or digest != part.sha256
    ]
    if faults:
        which = "that part" if len(faults) == 1 else "those parts"
        remedy = f"Copy or upload {which} again, then join again."
        raise PartsError(where, first_few(faults, "; "), remedy)


def _fault(part: Part, path: Optional[str], owner: Optional[str]) -> str:
    if path is None:
        return "is missing"
    if owner:
        return f"is swapped (it holds the bytes of {owner})"
    size = os.path.getsize(path)
    if size == part.size:
        return "is corrupt (its SHA-256 is not the one in the index)"
    return f"is {'cut short' if size < part.size else 'too long'} ({size:,} of {part.size:,} bytes)"


def in_order(folder: str, names: List[str]) -> List[str]:
    """The paths of parts that have no index, checked as far as numbers and sizes allow."""
    by_number: Dict[int, str] = {}
    for name in names:
        number = int(name[len("part") :])
        if number == 0 or number in by_number:
            problem = f"{name} does not fit in: parts are numbered from 1, once each"
            raise PartsError(folder, problem, "Keep only one split's parts in the folder.")
        by_number[number] = name
    numbers = sorted(by_number)
    gaps = [
        part_name(low + 1, 0) + (f" to {part_name(high - 1, 0)}" if high - low > 2 else "")
        for low, high in zip([0, *numbers], numbers)
        if high - low > 1
    ]
    if gaps:
        problem = f"there is a gap in the parts' numbers: no {first_few(gaps)}"
        raise PartsError(folder, problem, "Copy what is missing, then join again.")
    paths = [os.path.join(folder, by_number[number]) for number in numbers]
    _refuse_uneven(folder, paths)
    return paths


def _refuse_uneven(folder: str, paths: List[str]) -> None:
    """Check that every part but the last is full. A short one is cut, or from another split."""
    sizes = [os.path.getsize(path) for path in paths]
    if len(sizes) == 1:
        return
    counts = Counter(sizes)
    full = max(counts, key=lambda size: (counts[size], size))
    odd = [
        f"{os.path.basename(path)} has {size:,} bytes"
        for path, size in zip(paths, sizes)
        if not (0 < size <= full if path == paths[-1] else size == full)
    ]
    if odd:
        raise PartsError(
            folder,
            f"{first_few(odd)}, where a full part has {full:,}",
            "A part was cut, or parts of an older split were left. Copy or split them again.",
        )
