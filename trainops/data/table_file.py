"""A CSV or Parquet file as typed columns, with mistakes reported by file and row."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from trainops.data import column_types, delimited, doubts
from trainops.errors import Finding, InputError, did_you_mean, listing, refuse_errors

SUFFIXES = (".csv", ".csv.gz", ".tsv", ".parquet")
_TYPES = listing([*column_types.ARROW_TYPES, "decimal(p,s)"], "or")
_FORMS = {
    "date": "Write dates as 2025-01-31.",
    "datetime": "Write times as 2025-01-31 23:59:00, to the millisecond at most.",
    "boolean": "Write true or false.",
}


@dataclass(frozen=True)
class TableFile:
    path: Path
    columns: dict[str, pa.ChunkedArray]  # all text, if from a CSV file
    declared: dict[str, str]
    lines: Sequence[int] | None  # where each row starts, in a CSV file

    def typed(self, types: Mapping[str, str]) -> pa.Table:
        """The rows under the given column names and types, in that order."""
        refuse_errors(self._mismatches(types))
        convert = column_types.convert if self.lines is None else column_types.from_text
        columns, findings = {}, []
        for name, kind in types.items():
            try:
                columns[name] = convert(self.columns[name], kind)
            except column_types.BadCellError as bad:
                problem = f'column {name} is {kind}, and "{str(bad.value)[:80]}" is not'
                remedy = _FORMS.get(kind, "Write plain numbers that fit the type, such as 1234.5.")
                findings.append(Finding(self._place(bad.index), problem, remedy))
        refuse_errors(findings)
        return pa.table(columns)

    def without_partition(self, partition: Mapping[str, str]) -> "TableFile":
        """Exports repeat the partition in a column, which must then agree with the address."""
        for key in partition.keys() & self.columns.keys():
            for index, value in enumerate(self.columns[key].to_pylist()):
                if str(value) != partition[key]:
                    problem = f'{key} is "{value}", and the address says {key}={partition[key]}'
                    raise InputError.at(self._place(index), problem, "Upload one partition a file.")
        return replace(self, columns={n: c for n, c in self.columns.items() if n not in partition})

    def refuse_doubt(self, name: str, doubt: doubts.Doubt | None) -> None:
        if doubt:
            value = self.columns[name][doubt.row].as_py()[:80]
            raise InputError.at(
                self._place(doubt.row),
                f'"{value}" in column {name} {doubt.problem}',
                f"Write plain numbers, or head the column {name}:{doubt.otherwise} if it is meant.",
            )

    def _place(self, index: int) -> str:
        if self.lines is None:
            return f"{self.path}, row {index + 1}"
        return f"{self.path}:{self.lines[index]}"

    def _mismatches(self, types: Mapping[str, str]) -> list[Finding]:
        missing = [name for name in types if name not in self.columns]
        problems = {
            f'the table has no column "{name}"': did_you_mean(name, missing)
            + f"Its columns are {listing(types)}."
            for name in self.columns
            if name not in types
        }
        if missing:
            problems[f"the file has no column {listing(missing, 'or')}"] = (
                "Add it, empty if it should be NULL."
            )
        for name, kind in types.items():
            if column_types.arrow_type(kind) is None:
                problems[f"column {name} is {kind}, which cannot be filled from a file"] = (
                    "Upload to a new table, and convert the column in SQL."
                )
        return [Finding(str(self.path), *each) for each in problems.items()]


def read(path: Path) -> TableFile:
    if path.exists() and not path.is_file():
        raise InputError.at(path, "is a folder, a pipe or a device", "Name a CSV or Parquet file.")
    try:
        with path.open("rb") as stream:
            is_parquet = stream.read(4) == b"PAR1" or path.suffix.lower() == ".parquet"
        return _read_parquet(path) if is_parquet else _read_csv(path)
    except (OSError, pa.ArrowException) as error:
        problem = f"cannot be read: {getattr(error, 'strerror', None) or error}"
        raise InputError.at(path, problem, "Name a whole CSV or Parquet file.") from None


def infer_types(files: Sequence[TableFile]) -> dict[str, str]:
    """The columns of the first file, typed so that the values of all the files fit."""
    types = {}
    for name in files[0].columns:
        having = [file for file in files if name in file.columns]
        declared = next((file.declared[name] for file in having if name in file.declared), None)
        types[name] = declared or column_types.infer(
            pa.chunked_array(
                [chunk for file in having for chunk in file.columns[name].chunks], pa.string()
            )
        )
        if not declared and types[name] == "string":
            for file in having:
                file.refuse_doubt(name, doubts.about_text(file.columns[name]))
    return types


def _read_csv(path: Path) -> TableFile:
    sheet = delimited.read(path)
    where = f"{path}:{sheet.header_line}"
    cells = [cell.lower().replace("：", ":").partition(":") for cell in sheet.header]
    names = _column_names([name for name, _, _ in cells], where)
    declared = {
        name: kind.replace(" ", "") for name, (_, _, kind) in zip(names, cells, strict=True) if kind
    }
    refuse_errors(
        Finding(where, f'"{kind}" is not a type, in column {name}', f"Use {_TYPES}.")
        for name, kind in declared.items()
        if column_types.arrow_type(kind) is None
    )
    file = TableFile(path, dict(zip(names, sheet.columns, strict=True)), declared, sheet.lines)
    for name in names:
        if sheet.delimiter == ";" and name not in declared:
            file.refuse_doubt(name, doubts.about_points(file.columns[name]))
    return file


def _read_parquet(path: Path) -> TableFile:
    with pq.ParquetFile(path) as file:
        table = file.read()
    names = _column_names(table.column_names, str(path))
    columns = dict(zip(names, table.columns, strict=True))
    declared = {}
    for name, column in columns.items():
        if (kind := column_types.type_of(column.type)) is None:
            problem = f"column {name} is {column.type}, which is not supported"
            raise InputError.at(path, problem, f"Store it as {_TYPES}, or a list of these.")
        declared[name] = "string" if kind == "datetime" and _is_finer_than_ms(column) else kind
    return TableFile(path, columns, declared, None)


def _is_finer_than_ms(column: pa.ChunkedArray) -> bool:
    try:
        column.cast(pa.timestamp("ms", column.type.tz))
    except pa.ArrowInvalid:
        return True
    return False


def _column_names(written: Sequence[str], where: str) -> list[str]:
    """MaxCompute names have no letter case, and no spaces, dots or hyphens."""
    names = [
        re.sub(r"[\s.-]+", "_", name.replace("\u200b", "").strip()).lower() for name in written
    ]
    for number, name in enumerate(names, 1):
        if not re.fullmatch(r"[^\W\d]\w*", name):
            raise InputError.at(
                where,
                f'column {number} is headed "{written[number - 1][:80]}", which is not a name',
                "The first row must name every column: a letter, then letters, digits or _.",
            )
        if names.count(name) > 1:
            raise InputError.at(where, f'two columns are named "{name}"', "Rename one of them.")
    return names
