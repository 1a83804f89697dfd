import datetime
import decimal
import gc
import os
import subprocess
import sys
import threading
import time

import pytest

from common_io import prefetch
from common_io.exception import OutOfRangeException, Reason, TableError
from common_io.table import TableReader

AWKWARD_CSV = """\
id,name,score,ok,day:date,at:datetime,"price:decimal(10,0)"
9223372036854775807,张三 🙂,0.1,true,2024-02-29,2024-01-02 03:04:05.678,12
,,,,,,7
-9223372036854775808,NULL,-1e-300,false,1969-12-31,,
9007199254740993,"a,""b""\nc",2,true,,,-3
"""
MOMENT = datetime.datetime(2024, 1, 2, 3, 4, 5, 678000)
AWKWARD_ROWS = [
    (2**63 - 1, "张三 🙂", 0.1, True, datetime.date(2024, 2, 29), MOMENT, decimal.Decimal(12)),
    (None, None, None, None, None, None, decimal.Decimal(7)),
    (-(2**63), "NULL", -1e-300, False, datetime.date(1969, 12, 31), None, None),
    (2**53 + 1, 'a,"b"\nc', 2.0, True, None, None, decimal.Decimal(-3)),
]


def read_all(reader, batch=1000):
    rows = []
    while True:
        try:
            rows += reader.read(batch, allow_smaller_final_batch=True)
        except OutOfRangeException:
            return rows


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("no_arrow", [False, True], ids=["arrow", "records"])
def test_nulls_long_integers_and_text_arrive_exactly(stand_in, no_arrow, caplog):
    url = stand_in.add_table("awkward", AWKWARD_CSV)
    stand_in.inject(no_arrow=no_arrow)
    rows = TableReader(url).read(4)
    assert rows == AWKWARD_ROWS
    assert [list(map(type, row)) for row in rows] == [list(map(type, r)) for r in AWKWARD_ROWS]
    assert ("Arrow failed" in caplog.text) == no_arrow


def test_columns_hold_the_same_cells_as_rows(stand_in):
    reader = TableReader(stand_in.add_table("awkward", AWKWARD_CSV), capacity=12)
    columns = reader.read_columns(100)
    assert [tuple(column[n] for column in columns) for n in range(4)] == AWKWARD_ROWS
    with pytest.raises(OutOfRangeException):
        reader.read_columns(1)


@pytest.mark.parametrize("no_arrow", [False, True], ids=["arrow", "records"])
def test_ranges_hold_the_rest_and_arrow_goes_through_the_converter(stand_in, numbers, no_arrow):
    stand_in.inject(no_arrow=no_arrow)
    reader = TableReader(numbers(2000), capacity=2000)
    reader.read(10)

    def negated(index, chunks):
        return None if index else [-n for chunk in chunks for n in chunk.to_pylist()]

    ranges = list(reader.read_ranges(negated))

    assert len(ranges) == 4
    sign = 1 if no_arrow else -1
    assert [n for cells, _ in ranges for n in cells] == [sign * n for n in range(10, 2000)]
    assert sum(len(labels) for _, labels in ranges) == 1990
    with pytest.raises(OutOfRangeException):
        reader.read()


def test_a_numeric_column_without_nulls_is_a_numeric_array(numbers):
    pytest.importorskip("numpy")
    n, label = TableReader(numbers(2000)).read_columns(1500)
    assert (n.dtype.name, label.dtype.name) == ("int64", "object")
    assert n.tolist() == list(range(1500))


@pytest.mark.parametrize("no_arrow", [False, True], ids=["arrow", "records"])
def test_columns_come_in_the_order_asked_for_in_any_letter_case(stand_in, numbers, no_arrow):
    stand_in.inject(no_arrow=no_arrow)
    reader = TableReader(numbers(1), selected_cols="LABEL, n,label")
    assert reader.read() == [("row-0", 0, "row-0")]
    assert reader.get_schema()[:2] == [("label", "string", str), ("n", "bigint", int)]


def test_excluded_columns_are_left_out(numbers):
    assert TableReader(numbers(1), excluded_cols="n").read() == [("row-0",)]


def test_a_missing_column_is_named_with_those_that_exist(numbers):
    with pytest.raises(TableError, match="no column named lable; the table has n, label"):
        TableReader(numbers(1), selected_cols="n,lable")


def test_a_partition_is_read_alone_and_its_keys_can_be_selected(stand_in):
    stand_in.add_table("clicks/ds=1/hr=0", "n\n1\n")
    stand_in.add_table("clicks/ds=2/hr=0", "n\n2\n3\n")
    url = "odps://demo/tables/clicks/hr=0/ds=2"
    assert read_all(TableReader(url)) == [(2,), (3,)]
    assert read_all(TableReader(url, selected_cols="ds,n")) == [("2", 2), ("2", 3)]


@pytest.mark.parametrize("slices", [1, 3, 13])
def test_slices_of_several_tables_cover_every_row_once(numbers, slices):
    url = ",".join([numbers(7, "a"), numbers(0, "b"), numbers(4, "c")])
    rows = []
    for index in range(slices):
        reader = TableReader(url, "n", slice_id=index, slice_count=slices, capacity=8)
        assert reader.start_pos == len(rows)
        rows += read_all(reader, batch=3)
        assert reader.end_pos == len(rows) == reader.start_pos + reader.get_row_count()
    assert [n for (n,) in rows] == [*range(7), *range(4)]


def test_tables_read_together_must_agree_on_types(stand_in, numbers):
    other = stand_in.add_table("other_types", "n,label\nx,y\n")
    with pytest.raises(TableError, match="column types differ") as failure:
        TableReader(f"{numbers(1)},{other}")
    assert (failure.value.where, failure.value.reason) == (other, Reason.COLUMN)


def test_a_final_batch_that_is_too_small_is_kept_until_it_is_allowed(numbers):
    reader = TableReader(numbers(3), "n")
    assert reader.read(2) == [(0,), (1,)]
    with pytest.raises(OutOfRangeException):
        reader.read(2)
    assert reader.read(2, allow_smaller_final_batch=True) == [(2,)]


def test_seek_counts_from_the_start_of_the_slice(numbers):
    reader = TableReader(numbers(10), "n", slice_id=1, slice_count=2)
    reader.seek(3)
    assert reader.read(2) == [(8,), (9,)]
    reader.seek(0)
    assert reader.read() == [(5,)]
    with pytest.raises(OutOfRangeException):
        reader.seek(6)


def test_a_closed_reader_refuses_to_read(numbers):
    with TableReader(numbers(2)) as reader:
        reader.read()
    with pytest.raises(ValueError, match="closed"):
        reader.read()


def test_ranges_are_fetched_side_by_side_and_no_further_than_the_capacity(stand_in, numbers):
    url = numbers(1000)
    reader = TableReader(url, num_threads=3, capacity=30)
    reader.read(10)

    def asked():
        return len(stand_in.requests(url.rpartition("/")[2] + "?data"))

    eventually(lambda: asked() == 4)
    reader.read(20)
    eventually(lambda: asked() == 6)
    reader.close()
    assert asked() == 6


def test_a_range_that_stalls_does_not_hold_up_the_next_ones():
    together = threading.Barrier(3)

    def fetch(start, count, stop):
        if start:
            together.wait(30)
        return prefetch.Piece(count, count, {}, lambda: [start])

    prefetcher = prefetch.Prefetcher([prefetch.Span(fetch, 0, 40)], threads=3, capacity=30)
    assert [prefetcher.next().decode() for _ in range(4)] == [[0], [10], [20], [30]]
    prefetcher.close()


def test_wide_rows_make_short_ranges():
    def fetch(start, count, stop):
        return prefetch.Piece(count, count * prefetch.RANGE_BYTES // 8, {}, list)

    prefetcher = prefetch.Prefetcher([prefetch.Span(fetch, 0, 10**6)], threads=0, capacity=None)
    assert [prefetcher.next().rows for _ in range(3)][1:] == [8, 8]


def test_an_abandoned_reader_leaves_no_thread(numbers):
    before = set(threading.enumerate())
    reader = TableReader(numbers(100), capacity=8)
    reader.read()
    assert set(threading.enumerate()) - before
    del reader
    gc.collect()
    eventually(lambda: not set(threading.enumerate()) - before)


def test_a_program_exits_cleanly_while_ranges_are_on_their_way(numbers):
    program = "import common_io, sys; r = common_io.table.TableReader(sys.argv[1]); r.read()"
    subprocess.run([sys.executable, "-c", program, numbers(50_000)], check=True, timeout=60)


def test_a_proxy_in_the_environment_is_not_used_for_loopback(numbers, monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("http_proxy", "http://127.0.0.1:1")
    assert TableReader(numbers(1), "n").read() == [(0,)]


def test_importing_loads_neither_pyodps_nor_arrow():
    program = (
        "import sys, common_io, common_io.config, common_io.address;"
        "common_io.table.TableReader, common_io.exception.OutOfRangeException;"
        "assert not {'odps', 'pyarrow', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
