"""Sampling and uploading, against the stand-in."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from common_io.address import parse
from common_io.table import TableWriter
from tests.stand_in import ACCESS_KEY, StandIn
from trainops.data import delimited, maxcompute
from trainops.data.maxcompute import Sample
from trainops.data.upload import upload_file
from trainops.errors import InputError, StageError
from trainops_files import limits


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with StandIn(tmp_path_factory.mktemp("maxcompute")) as stand_in:
        stand_in.add_table("people", "id,name\n1,Ada\n2,张三\n3,\n")
        stand_in.add_table("daily/ds=1", "n\n1\n")
        stand_in.add_table("daily/ds=2", "n\n")
        (stand_in.tables / "demo/recent.sql").write_text("select * from people")
        yield stand_in


@pytest.fixture
def stand_in(running):
    running.inject()
    return running


@pytest.fixture
def sample(stand_in):
    def sample(name, rows=100, project="demo", seconds=60, **account):
        [address] = parse(f"odps://{project}/tables/{name}")
        return maxcompute.sample(
            stand_in.account._replace(**account), address, rows, seconds=seconds
        )

    return sample


@pytest.fixture
def upload(stand_in, tmp_path):
    def upload(content, name, **options):
        if isinstance(content, str):
            (file := tmp_path / "in.csv").write_text(content)
        else:
            pq.write_table(content, file := tmp_path / "in.parquet")
        [address] = parse(f"odps://demo/tables/{name}")
        return sum(upload_file(stand_in.account, file, address, **options).rows.values())

    return upload


def test_samples_taken_at_once_each_hold_the_columns_the_count_and_the_first_rows(sample):
    with ThreadPoolExecutor(4) as pool:
        samples = list(pool.map(sample, ["people"] * 4, [2] * 4))
    assert samples == [Sample({"id": "bigint", "name": "string"}, 3, [(1, "Ada"), (2, "张三")])] * 4


def test_an_empty_partition_has_columns_and_no_rows(sample):
    assert sample("daily/ds=2") == Sample({"n": "bigint"}, 0, [])


@pytest.mark.parametrize(
    ("name", "changes", "fault", "problem", "remedy"),
    [
        ("people", {"access_key": "wrong"}, None, "rejected the access id or key", "_access_key"),
        ("people", {"access_id": "wrong"}, None, "rejected the access id or key", "_access_id"),
        ("people", {"endpoint": ""}, None, "is empty", "trainops_maxcompute_"),
        ("people", {"project": "nope"}, None, 'project "nope" does not exist', "region"),
        ("nope", {}, None, 'table "nope" does not exist', "table.upload"),
        ("daily/ds=9", {}, None, "partition ds=9 does not exist", "finished"),
        ("daily", {}, None, "must end in /ds=<value>", "every partition key"),
        ("people/ds=1", {}, None, "has no partitions", "no other"),
        ("recent", {}, None, "a view", "CREATE TABLE"),
        ("people", {}, "forbidden", "lacks permission", "grant"),
        ("people", {"endpoint": "http://127.0.0.1:1/api"}, None, "refused", "_endpoint"),
        ("people", {}, "dead_tunnel", "tunnel http://127.0.0.1:1", "_tunnel_endpoint"),
    ],
)
def test_a_failure_names_the_table_the_cause_and_the_remedy(
    stand_in, sample, name, changes, fault, problem, remedy
):
    stand_in.inject(**{fault: True} if fault else {})
    with pytest.raises(InputError) as failure:
        sample(name, **changes)
    [finding] = failure.value.findings
    assert finding.where.endswith(f"/tables/{name}")
    assert problem in finding.problem
    assert remedy in finding.remedy
    assert ACCESS_KEY not in str(finding)


def test_an_endpoint_without_its_path_is_blamed(stand_in, sample):
    with pytest.raises(InputError, match="ends in /api"):
        sample("people", endpoint=stand_in.endpoint.removesuffix("/api"))


@pytest.mark.parametrize("fault", ["hang", "tunnel_hang", "stalled"])
def test_a_silent_server_is_not_waited_for(stand_in, sample, fault):
    stand_in.inject(**{fault: True})
    with pytest.raises(InputError, match="sent no rows"):
        sample("people", seconds=0.5)


def test_a_missing_table_and_its_partitions_are_created(upload, sample):
    assert upload("id,score,ds\n007,1.5,1\n", "made/ds=1/hr=0") == 1
    assert upload("score,id\n2,8\n", "made/ds=2/hr=0") == 1
    columns = {"id": "string", "score": "double"}
    assert sample("made/ds=1/hr=0") == Sample(columns, 1, [("007", 1.5)])
    assert sample("made/ds=2/hr=0") == Sample(columns, 1, [("8", 2.0)])


@pytest.mark.parametrize("value", ["a+b", "a&#b", "a%2Fb", "12:00 a.m."])
def test_a_partition_value_is_taken_as_it_is_written(upload, sample, value):
    upload("n\n1\n", f"marks/ds={value}")
    assert sample(f"marks/ds={value}").rows == [(1,)]


def test_parquet_values_survive_the_round_trip(upload, sample):
    row = (2**63 - 1, b"\xff", date(2025, 1, 31), datetime(2025, 1, 31, 1), Decimal(12), ["a"], 0.5)
    upload(pa.table({f"c{n}": [value, None] for n, value in enumerate(row)}), "typed")
    assert sample("typed").rows == [row, (None,) * 7]


def test_a_table_with_rows_is_changed_only_when_asked(stand_in, upload, sample):
    stand_in.add_table("kept", "n\n1\n")
    with pytest.raises(InputError, match="already holds 1 row"):
        upload("n\n2\n", "kept")
    upload("n\n2\n", "kept", append=True)
    assert sample("kept").rows == [(1,), (2,)]
    for _ in range(2):
        upload("n\n3\n", "kept", overwrite=True)
    assert sample("kept").rows == [(3,)]
    assert (stand_in.tables / "demo/kept.csv").read_text() == "n\n1\n"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n\n1\nx\n", 'in.csv:3: column n is bigint, and "x" is not'),
        ("n,ds\n1,3\n2,4\n", 'in.csv:3: ds is "4"'),
        ("n\n", "no rows"),
    ],
)
def test_a_bad_file_creates_nothing(upload, sample, content, message):
    with pytest.raises(InputError, match=message):
        upload(content, "daily/ds=3")
    with pytest.raises(InputError, match="does not exist"):
        sample("daily/ds=3")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("n,x:datetime\n1,\n2,1900-01-01 00:00:00\n", "in.csv:3: column x is datetime: .* 1928"),
        ("x:float\n0.1\nNA\n1e40\n", "in.csv:4: column x is float: '1e40' would become infinite"),
        ("x:double\n9007199254740993\n", "in.csv:2: .* would be rounded"),
        ("x:varchar(2)\n你好\nabc\n", "in.csv:3: .* has 3 characters"),
        ("x:datetime\n2025-01-31 00:00:00.0000001\n", "in.csv:2: column x is datetime"),
        (pa.table({"x": [[datetime(1900, 1, 1)]]}), r"row 1: .* at \[0\], .* before 1928"),
        (pa.table({"x": ["", "x" * (2**23 + 1)]}), "row 2: .* larger than 8 MiB"),
    ],
)
def test_a_value_that_would_be_cut_creates_no_table(upload, sample, content, message):
    with pytest.raises(InputError, match=message):
        upload(content, "never")
    with pytest.raises(InputError, match="does not exist"):
        sample("never")


def test_parquet_values_are_converted_to_the_tables_types_only_without_loss(
    stand_in, upload, sample
):
    stand_in.add_table("exact", '"a:decimal(38,18)","b:array<decimal(4,2)>",c:array<float>\n')
    good = {"a": [0.1], "b": [[1.25]], "c": [[2**24]]}
    for name, bad in {"a": [1e-19], "b": [[1.255]], "c": [[2**24 + 1]]}.items():
        with pytest.raises(InputError, match=f"row 1: column {name} is"):
            upload(pa.table(good | {name: bad}), "exact")
    upload(pa.table(good), "exact")
    assert sample("exact").rows == [(Decimal("0.1"), [Decimal("1.25")], [2**24])]


def test_rows_go_to_the_partitions_that_they_name_in_the_files_order(upload, sample, monkeypatch):
    monkeypatch.setattr(delimited, "ROWS_A_PIECE", 4)
    rows = [(n, n % 2, f"0{n % 3}") for n in range(20)]
    content = "n,hr,ds\n" + "".join(f"{n},{hr},{ds}\n" for n, hr, ds in rows)
    assert upload(content, "sorted/site=a", partition_by=["ds", "hr"]) == 20
    for hr, ds in {row[1:] for row in rows}:
        expected = [row[:1] for row in rows if row[1:] == (hr, ds)]
        assert sample(f"sorted/site=a/ds={ds}/hr={hr}").rows == expected


def test_every_partition_is_checked_before_any_is_written(upload, sample):
    days = pa.table({"n": [1, 2], "ds": [date(2025, 1, 2), date(2025, 1, 3)]})
    upload(days, "days", partition_by=["ds"])
    again = "n,ds\n5,2025-01-01\n6,2025-01-02\n"
    with pytest.raises(InputError, match="ds=2025-01-02: already holds 1 row"):
        upload(again, "days", partition_by=["ds"])
    with pytest.raises(InputError, match="does not exist"):
        sample("days/ds=2025-01-01")
    upload(again, "days", partition_by=["ds"], overwrite=True)
    upload(again, "days", partition_by=["ds"], append=True)
    held = [sample(f"days/ds=2025-01-0{day}").rows for day in (1, 2, 3)]
    assert held == [[(5,), (5,)], [(6,), (6,)], [(2,)]]


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("n,ds\n1,7\nx,8\n", "daily", "in.csv:3: column n is bigint"),
        ("n,ds\n1,7\n2,\n", "daily", "in.csv:3: ds is empty"),
        ("n,ds\n1,7\n2,2025/1/1\n", "daily", "in.csv:3: .* cannot name a partition"),
        ("n,ds\n1,7\n2,8') --\n", "daily", "in.csv:3: .* cannot name a partition"),
        ("n,ds\n1,7\n2,8\n3,9\n", "daily", "more than 2 partitions"),
        ("n,day\n1,7\n", "daily", 'has no column "ds"'),
        ("ds\n7\n", "daily", "no column besides"),
        ("n,ds\n1,7\n", "daily/ds=7", "named twice"),
        ("id,name,ds\n1,a,7\n", "people", "has no partitions"),
    ],
)
def test_a_bad_partition_creates_none(upload, sample, monkeypatch, content, name, message):
    monkeypatch.setattr(limits, "PARTITIONS_IN_A_FILE", 2)
    with pytest.raises(InputError, match=message):
        upload(content, name, partition_by=["ds"])
    with pytest.raises(InputError, match="does not exist"):
        sample("daily/ds=7")


@pytest.mark.parametrize(
    "partition", ["ds=${today}", "ds=20261201..20261203", "ds=20261203..20261201", "hr=07..07"]
)
def test_what_only_a_job_fills_in_is_a_plain_name_with_a_warning(upload, sample, partition):
    warnings, name = [], f"dated_{partition[:2]}/{partition}"

    upload("n\n1\n", name, warn=warnings.append)

    assert sample(name).rows == [(1,)]
    assert ["is taken as it is" in each.problem for each in warnings] == [True]


def test_a_failure_while_rows_are_sent_changes_no_partition(stand_in, upload, sample):
    def fail_in_the_second(sent, _):
        stand_in.inject(forbidden=sent == 2)

    upload("n,ds\n1,1\n2,2\n", "sent", partition_by=["ds"])
    options = {"partition_by": ["ds"], "overwrite": True, "progress": fail_in_the_second}
    with pytest.raises(StageError, match="lacks permission"):
        upload("n,ds\n3,1\n4,2\n", "sent", **options)
    stand_in.inject()
    assert [sample(f"sent/ds={ds}").rows for ds in (1, 2)] == [[(1,)], [(2,)]]


def test_a_failure_among_the_commits_names_what_is_written(stand_in, upload, sample, monkeypatch):
    def close_and_fail(writer, close=TableWriter.close):
        close(writer)
        stand_in.inject(forbidden=True)

    monkeypatch.setattr(TableWriter, "close", close_and_fail)
    with pytest.raises(StageError, match=r"ds=2: .* Written: ds=1\. Not written: ds=3"):
        upload("n,ds\n1,1\n2,2\n3,3\n", "halted", partition_by=["ds"])
    stand_in.inject()
    assert [sample(f"halted/ds={ds}").row_count for ds in (1, 2, 3)] == [1, 0, 0]


def test_append_and_overwrite_exclude_each_other(upload):
    with pytest.raises(InputError, match="Choose one"):
        upload("n\n1\n", "people", append=True, overwrite=True)
