"""One pass of a provider's rows, as arrays. Sparse values are never made dense."""

from array import array
from typing import Any, Dict, Iterator, NamedTuple, Optional

import numpy as np

from trainops_paddle_v1.provider import InputType
from trainops_paddle_v1.reading import Reader


class Sparse(NamedTuple):
    """A sparse batch: an entry for each value that is not 0, or each word of a sequence."""

    rows: Any
    ids: Any
    values: Any
    row_count: int


class Column:
    def __init__(self, own: InputType) -> None:
        self.type = own
        self.values, self.ids, self.ends = array("f"), array("q"), array("q", [0])

    def add(self, value: Any) -> None:
        if self.type.kind == "dense_vector":
            self.values.extend(value)
        elif self.type.kind == "integer_value":
            self.ids.append(value)
        else:
            pairs = value if self.type.kind == "sparse_vector" else [(each, 1) for each in value]
            self.ids.extend(pair[0] for pair in pairs)
            self.values.extend(pair[1] for pair in pairs)
            self.ends.append(len(self.ids))

    def take(self, rows: Any) -> Any:
        values, ids = np.frombuffer(self.values, np.float32), np.frombuffer(self.ids, np.int64)
        if self.type.kind == "dense_vector":
            return values.reshape(-1, self.type.size)[rows]
        if self.type.kind == "integer_value":
            return ids[rows]
        ends = np.frombuffer(self.ends, np.int64)
        counts = ends[rows + 1] - ends[rows]
        entries = np.repeat(ends[rows + 1] - np.cumsum(counts), counts) + np.arange(counts.sum())
        own = np.repeat(np.arange(len(rows)), counts)
        return Sparse(own, ids[entries], values[entries], len(rows))


class Batches:
    def __init__(self, reader: Reader, size: int) -> None:
        self.reader = reader
        self.size = size
        self.count = 0
        """The rows of the pass that was read last."""
        self._cached: Optional[Dict[str, Column]] = None

    def of_pass(self, number: int) -> Iterator[Dict[str, Any]]:
        """Yield batches by data layer. The order depends only on the pass, so resuming keeps it."""
        columns = self._cached or self._read()
        self._cached = columns if self.reader.provider.is_cached else None
        order = np.arange(self.count)
        if self.reader.shuffles:
            np.random.RandomState(number).shuffle(order)
        for start in range(0, self.count, self.size):
            rows = order[start : start + self.size]
            yield {name: column.take(rows) for name, column in columns.items()}

    def _read(self) -> Dict[str, Column]:
        columns, self.count = list(map(Column, self.reader.types)), 0
        for row in self.reader.rows():
            for column, value in zip(columns, row):
                column.add(value)
            self.count += 1
        return {layer.name: column for layer, column in zip(self.reader.layers, columns)}
