import gzip
from datetime import UTC, date, datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from trainops.data import delimited, table_file
from trainops.errors import InputError

CLEAN = "id,name,score,tags\n007,张三,1.5,a|b|c|d|e\n012,Li Si,,f|g|h|i|j\n"
ROWS = [
    {"id": "007", "name": "张三", "score": 1.5, "tags": "a|b|c|d|e"},
    {"id": "012", "name": "Li Si", "score": None, "tags": "f|g|h|i|j"},
]
SAVED_AS = {
    "clean": CLEAN.encode(),
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r").encode(),
    "utf-16 with tabs": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 without bom": CLEAN.encode("utf-16-le"),
    "gbk": CLEAN.encode("gbk"),
    "utf-32": CLEAN.encode("utf-32"),
    "ctrl-z": (CLEAN + "\x1a").encode(),
    "gzip": gzip.compress(CLEAN.encode()),
    "semicolons": CLEAN.replace(",", ";").encode(),
    "excel's sep line": ("sep=;\n" + CLEAN.replace(",", ";")).encode(),
    "spaces after commas": CLEAN.replace(",", ", ").encode(),
    "title rows": ("Users,,,\nExported 2025-01-31\n\n" + CLEAN).encode(),
    "blank rows": CLEAN.replace("\n", "\n\n,,,\n").encode(),
    "padding columns": CLEAN.replace("\n", ",,\n").encode(),
    "shouted header": CLEAN.replace("id,name", " ID ,Name").encode(),
}


@pytest.fixture(params=[delimited.ROWS_A_PIECE, 1], ids=["whole", "a row at a time"])
def load(tmp_path, request, monkeypatch):
    monkeypatch.setattr(delimited, "ROWS_A_PIECE", request.param)

    def load(content, types=None):
        path = tmp_path / "in.csv"
        if isinstance(content, pa.Table):
            pq.write_table(content, path := tmp_path / "in.parquet")
        else:
            path.write_bytes(content.encode() if isinstance(content, str) else content)
        types = types or table_file.infer_types(table_file.pieces(path))
        rows = [row for piece in table_file.pieces(path) for row in piece.typed(types).to_pylist()]
        assert str(table_file.read(path).typed(types).to_pylist()) == str(rows)
        return types, rows

    return load


@pytest.mark.parametrize("data", SAVED_AS.values(), ids=list(SAVED_AS))
def test_a_csv_reads_alike_however_it_was_saved(load, data):
    assert load(data)[1] == ROWS


@pytest.mark.parametrize(
    ("cells", "kind"),
    [
        ("1 -2 NULL", "bigint"),
        ("9223372036854775807", "bigint"),
        ("1 9223372036854775808", "string"),
        ("NULL 1", "bigint"),
        ("NULL", "string"),
        ("1 02", "string"),
        ("1 2.5 1e-05 nan", "double"),
        ("1.5 9007199254740993", "string"),
        ("12e3 45e6", "string"),
        ("TRUE false", "boolean"),
        ("2025-01-31", "string"),
        ("1|2 3|4", "string"),
    ],
)
def test_a_type_is_inferred_only_if_it_keeps_every_value(load, cells, kind):
    assert load("x\n" + "\n".join(cells.split()))[0] == {"x": kind}


def test_a_header_cell_declares_its_type(load):
    header = 'a:string,b:int,c:date,d:datetime,"e:decimal(4, 2)",f:boolean\n'
    _, [row] = load(header + "1,2.0,2025/1/31,2025-01-31 08:00:00+08:00,1.25,0\n")
    moment = datetime(2025, 1, 31, tzinfo=UTC)
    assert list(row.values()) == ["1", 2, date(2025, 1, 31), moment, Decimal("1.25"), False]


def test_text_is_null_only_when_empty_or_marked(load):
    _, rows = load("n,x\n1,NULL\n2,\\N\n3,\n4, NA \n5,a\n")
    assert [row["x"] for row in rows] == ["NULL", None, None, " NA ", "a"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "in.csv: the file is empty"),
        ("1,2\n3,4\n", 'in.csv:1: column 1 is headed "1"'),
        ("a,A\n1,2\n", 'in.csv:1: two columns are named "a"'),
        ("a:integer\n1\n", 'in.csv:1: "integer" is not a type'),
        ('a,b\n1,"x\ny"\n2\n', "in.csv:4: the row has 1 cells, and the header has 2"),
        ("a,b\n1,2\n3,4,5\n", "in.csv:3: the row has 3 cells"),
        ('a,b\n1,"x\n2,y\n', "in.csv:2: broken quoting"),
        ("a,b\n1,2\na,b\n", "in.csv:3: the header appears again"),
        ("a,b\nx,1\ny,2\n合计,3\n", "in.csv:4: the last row"),
        ("a,b\n1,caf\xe9s\n".encode("cp1252"), "in.csv:2: the text is not UTF-8"),
        ("name,other\n1,x\0y\n", "in.csv:2: the text holds a NUL byte"),
        ("a b\n1 2\n3 4\n", "in.csv:1: the columns seem to be separated by spaces"),
        ("a，b\n1，2\n", "or full-width punctuation"),
        (b"PK\x03\x04", "a workbook"),
        (gzip.compress(b"a\n1\n", mtime=0)[:-5], "the archive is damaged"),
        ('a\n5\n"1,200"\n', 'in.csv:3: "1,200" in column a looks like a number'),
        ("a;b\n1;2,5\n", 'in.csv:2: "2,5" in column b looks like a number'),
        ("a;b\n1;1.200\n", "may have a point between thousands"),
        ("a\n1\n#DIV/0!\n", "is a spreadsheet's error"),
        ("a\nkg\n1\n2\n3\n", 'in.csv:2: "kg" in column a is the only value'),
        ("a:bigint\n1\n\n1.23457E+17\n", 'in.csv:4: column a is bigint, and "1.23457E+17" is not'),
        ("a:bigint\n0x10\n", "column a is bigint"),
        ("a:tinyint\n128\n", "column a is tinyint"),
        ("a:date\n01/02/2024\n", "Write dates as 2025-01-31"),
        ('"a:decimal(4,1)"\n1.25\n', "column a is decimal(4,1)"),
        (pa.table({"a": [{"b": 1}]}), "column a is struct<b: int64>, which is not supported"),
        (pa.table({"a": pa.array([1, 2**63], pa.uint64())}), "in.parquet, row 2: column a"),
    ],
)
def test_a_mistake_or_a_doubt_is_reported_with_its_place(load, content, message):
    with pytest.raises(InputError) as failure:
        load(content)
    assert message in str(failure.value)


def test_a_declared_type_settles_a_doubt(load):
    assert load("a:string;b:double\n1,200;1.200\n")[1] == [{"a": "1,200", "b": 1.2}]


def test_parquet_keeps_its_types_and_times_too_fine_for_datetime_become_text(load):
    fine = datetime(2025, 1, 31, microsecond=1)
    columns = {
        "A": pa.array([1], pa.int32()),
        "b": pa.array(["x"]).dictionary_encode(),
        "c": [[1.5]],
        "d": [datetime(2025, 1, 31)],
        "e": [fine],
    }
    types, [row] = load(pa.table(columns))
    assert list(types.values()) == ["int", "string", "array<double>", "datetime", "string"]
    assert list(row.values()) == [1, "x", [1.5], datetime(2025, 1, 31).astimezone(), str(fine)]


def test_columns_that_do_not_match_the_table_are_reported_together(load):
    with pytest.raises(InputError) as failure:
        load("id,nmae\n1,x\n", {"id": "bigint", "name": "string"})
    extra, missing = failure.value.findings
    assert 'Did you mean "name"?' in extra.remedy
    assert missing.problem == "the file has no column name"
