"""Rows held column by column: numpy arrays where numpy is installed, else lists."""

import itertools
from typing import Any, List, Sequence

try:
    import numpy
except ImportError:
    numpy = None

Cells = Any  # one column: a numpy array, or a list
_CELL_BYTES = 8


def from_arrow(array: Any) -> Cells:
    import pyarrow

    kind = array.type
    if pyarrow.types.is_timestamp(kind):
        # datetime, unlike pandas, has no room for nanoseconds.
        array = array.cast(pyarrow.timestamp("us", kind.tz), safe=False)
    if numpy is None or pyarrow.types.is_temporal(kind):
        return from_values(array.to_pylist())
    if not array.null_count or not pyarrow.types.is_primitive(kind):
        return array.to_numpy(zero_copy_only=False)
    # Arrow would turn these NULLs into NaN, and so round 64-bit integers to doubles.
    filled = array.fill_null(False if pyarrow.types.is_boolean(kind) else 0)
    cells = filled.to_numpy(zero_copy_only=False).astype(object)
    cells[array.is_null().to_numpy(zero_copy_only=False)] = None
    return cells


def from_values(values: Sequence[Any]) -> Cells:
    if numpy is None:
        return list(values)
    cells = numpy.empty(len(values), dtype=object)
    # One by one, since numpy would make a second dimension of cells that are lists.
    for index, value in enumerate(values):
        cells[index] = value
    return cells


def join(parts: Sequence[Cells]) -> Cells:
    if len(parts) == 1:
        return parts[0]
    return list(itertools.chain(*parts)) if numpy is None else numpy.concatenate(parts)


def to_list(cells: Cells) -> List[Any]:
    values: List[Any] = cells if numpy is None else cells.tolist()
    return values


def weight(values: Sequence[Any]) -> int:
    """Estimate how many bytes these values take when they are sent."""
    sized = (str, bytes, list, dict)
    return sum(_CELL_BYTES + (len(value) if isinstance(value, sized) else 0) for value in values)
