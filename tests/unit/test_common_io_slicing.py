import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common_io import slicing
from common_io.prefetch import Piece, Prefetcher, Span

seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


@seeded
@given(st.lists(st.integers(0, 40), max_size=5), st.integers(1, 12), st.integers(1, 50))
def test_the_ranges_of_all_slices_hold_every_row_once_and_in_order(counts, slices, capacity):
    def fetcher(table):
        return lambda start, count, _: Piece(
            count, count, {}, lambda: [(table, row) for row in range(start, start + count)]
        )

    rows = []
    for index in range(slices):
        start, end = slicing.bounds(sum(counts), index, slices)
        ranges = slicing.spread(start, end, counts)
        spans = [Span(fetcher(table), *each) for table, each in enumerate(ranges)]
        prefetcher = Prefetcher(spans, threads=0, capacity=capacity)
        while len(rows) < end:
            rows += prefetcher.next().decode()
    assert rows == [(table, row) for table, count in enumerate(counts) for row in range(count)]


@seeded
@given(st.integers(0, 2**62), st.integers(1, 200))
def test_slices_differ_by_one_row_at_most(row_count, slices):
    bounds = [slicing.bounds(row_count, index, slices) for index in range(slices)]
    sizes = [end - start for start, end in bounds]
    assert sum(sizes) == row_count
    assert max(sizes) - min(sizes) <= 1


@pytest.mark.parametrize(("index", "count"), [(2, 2), (-1, 2), (0, 0)])
def test_a_slice_that_does_not_exist_is_refused(index, count):
    with pytest.raises(ValueError, match="counted from 0"):
        slicing.bounds(10, index, count)
