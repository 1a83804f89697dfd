import pytest

from common_io.exception import Reason, TableError
from common_io.retry import RetryPolicy
from common_io.table import TableReader

ROWS = [(n, f"row-{n}") for n in range(3000)]
BRIEF = RetryPolicy(silence=30, retrying=0.2)


@pytest.mark.parametrize("no_arrow", [False, True], ids=["arrow", "records"])
@pytest.mark.parametrize(
    "fault", ["short", "flipped_bit", "dropped", "unavailable", "throttled", "expired"]
)
def test_a_passing_fault_neither_loses_nor_repeats_a_row(stand_in, numbers, fault, no_arrow):
    reader = TableReader(numbers(3000))
    stand_in.inject(no_arrow=no_arrow, **{fault: 2})
    assert reader.read(3000) == ROWS
    assert fault not in stand_in.pending_faults()


def test_a_stream_that_falls_silent_is_fetched_again(stand_in, numbers):
    url = numbers(3000)
    TableReader(url).close()  # the stand-in loads the table now, with time to spare
    reader = TableReader(url, patience=RetryPolicy(silence=1, retrying=60))
    stand_in.inject(stalled=1)
    assert reader.read(3000) == ROWS
    assert not stand_in.pending_faults()


def test_a_download_that_is_slow_to_start_is_waited_for(stand_in, numbers):
    stand_in.inject(slow_start=2)
    assert TableReader(numbers(5)).get_row_count() == 5
    assert not stand_in.pending_faults()


def test_a_rate_cap_only_slows_the_rows_down(stand_in, numbers):
    stand_in.inject(bytes_per_second=500_000)
    assert TableReader(numbers(3000)).read(3000) == ROWS


def test_a_server_that_refuses_arrow_is_soon_asked_only_for_records(stand_in, numbers):
    url = numbers(100)
    stand_in.inject(no_arrow=True)
    assert TableReader(url, num_threads=0, capacity=10).read(100) == ROWS[:100]
    assert len(stand_in.requests(url.rpartition("/")[2] + "?data&arrow")) == 2


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("short", "sent 5 of the 10 rows from row 0"),
        ("dropped", "dropped the connection"),
        ("unavailable", "answered 503"),
        ("throttled", "answered 429"),
        ("expired", "let the download expire"),
    ],
)
def test_a_lasting_fault_ends_with_the_server_and_the_cause(stand_in, numbers, fault, cause):
    reader = TableReader(numbers(10), patience=BRIEF)
    stand_in.inject(**{fault: True})
    with pytest.raises(TableError, match="gave up after") as failure:
        reader.read(10)
    assert cause in str(failure.value)
    assert stand_in.endpoint[: -len("/api")] in str(failure.value)


def test_a_row_that_always_arrives_damaged_is_never_returned(stand_in):
    # One row, since a reader gets through several by resuming after the last good one.
    reader = TableReader(stand_in.add_table("damaged", "text\n" + "x" * 1000), patience=BRIEF)
    stand_in.inject(flipped_bit=True)
    with pytest.raises(TableError, match="sent damaged data"):
        reader.read()


def test_reading_again_after_a_failure_starts_at_the_same_row(stand_in, numbers):
    reader = TableReader(numbers(10), num_threads=0, capacity=4, patience=BRIEF)
    assert reader.read(2) == ROWS[:2]
    stand_in.inject(short=True)
    with pytest.raises(TableError):
        reader.read(8)
    stand_in.inject()
    assert reader.read(8) == ROWS[2:10]


def test_a_table_that_changed_before_a_renewal_is_not_read_on(stand_in, numbers):
    reader = TableReader(numbers(10))
    numbers(12)
    stand_in.inject(expired=1)
    with pytest.raises(TableError, match="changed from 10 to 12 rows"):
        reader.read()


def test_a_hanging_endpoint_is_given_up_after_common_io_timeout(stand_in, numbers, monkeypatch):
    monkeypatch.setenv("COMMON_IO_TIMEOUT", "0.3")
    stand_in.inject(hang=True)
    with pytest.raises(TableError, match="did not answer in time") as failure:
        TableReader(numbers(1))
    assert stand_in.endpoint in str(failure.value)


def test_a_tunnel_endpoint_replaces_the_dead_address_that_the_service_names(stand_in, numbers):
    url = numbers(1)
    stand_in.inject(dead_tunnel=True)
    with pytest.raises(TableError, match="refused the connection") as failure:
        TableReader(url, patience=BRIEF)
    assert failure.value.reason is Reason.TUNNEL
    account = stand_in.account._replace(tunnel_endpoint=stand_in.endpoint[: -len("/api")])
    assert TableReader(url, account=account).read() == ROWS[:1]


def test_a_wrong_key_fails_at_once_and_is_not_shown(stand_in, numbers):
    url = numbers(1)
    with pytest.raises(TableError, match="rejected the access id or key") as failure:
        TableReader(url, account=stand_in.account._replace(access_key="not-the-key"))
    assert "not-the-key" not in str(failure.value)
    assert len(stand_in.requests(url.rpartition("/")[2])) == 1
