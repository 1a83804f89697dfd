"""CSV files as people and spreadsheets save them, read a piece at a time into columns of text."""

import csv
import gzip
import io
import itertools
import re
import zlib
from array import array
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

import pyarrow as pa

from trainops.config.text import reading
from trainops.errors import InputError
from trainops_files import limits
from trainops_files.text import encoding_of

DELIMITERS = ",\t;|"
_ROWS_TO_JUDGE_BY = 200
ROWS_A_PIECE = 10_000
_CHARACTERS_A_PIECE = 4 * 2**20
_TOTAL = re.compile(r"\s*((grand )?totals?|sum|合计|总计)[:：]?\s*", re.IGNORECASE)

# The default of 128 KiB is below the 8 MB that a MaxCompute string may hold.
csv.field_size_limit(limits.ROW_CHARACTERS)

Row = tuple[int, list[str]]  # the line it starts on, and its cells


@dataclass(frozen=True)
class Sheet:
    header: list[str]
    header_line: int
    columns: list[pa.ChunkedArray]
    lines: Sequence[int]
    delimiter: str


def pieces(file: Path) -> Iterator[Sheet]:
    """Yield the file in pieces of text columns. There is one even if it has no rows."""
    with _opened(file) as text:
        delimiter, spaced = _dialect(text.read(200_000).lstrip("\ufeff"))
        text.seek(0)
        yield from _sheets(file, _rows(file, text, delimiter, spaced), delimiter)


def _sheets(file: Path, rows: Iterator[Row], delimiter: str) -> Iterator[Sheet]:
    opening = list(itertools.islice(rows, _ROWS_TO_JUDGE_BY))
    if not opening:
        raise InputError.at(file, "the file is empty", "Its first row must name the columns.")
    titles = _count_titles([cells for _, cells in opening])
    header_line, header = opening[titles]
    _refuse_other_delimiters(file, opening[titles:])

    body = _body(file, itertools.chain(opening[titles + 1 :], rows), header)
    named = [i for i, name in enumerate(header) if name.strip()]
    if len(named) > 1:
        body = _without_a_total(file, body, named[0])
    for batch in _batches(body):
        cells = list(zip(*(row for _, row in batch), strict=True)) or [()] * len(header)
        # Spreadsheets pad with columns that have neither a name nor a value.
        kept = [i for i, name in enumerate(header) if name.strip() or any(cells[i])]
        columns = [pa.chunked_array([pa.array(cells[i], pa.string())]) for i in kept]
        lines = array("q", (line for line, _ in batch))
        yield Sheet([header[i].strip() for i in kept], header_line, columns, lines, delimiter)


def _batches(rows: Iterator[Row]) -> Iterator[list[Row]]:
    """Group rows. The last batch waits until `rows` ends, which may reject its last row."""
    batch: list[Row] = []
    characters = 0
    for row in rows:
        if len(batch) == ROWS_A_PIECE or characters > _CHARACTERS_A_PIECE:
            yield batch
            batch, characters = [], 0
        batch.append(row)
        characters += len(row[1]) + sum(map(len, row[1]))
    yield batch


@contextmanager
def _opened(file: Path) -> Iterator[TextIO]:
    with file.open("rb") as raw, reading(file):
        stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(b"\x1f\x8b") else raw
        try:
            if stream.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
                problem = "this is a workbook or a zip file"
                raise InputError.at(file, problem, "Save it as CSV UTF-8.")
            encoding = encoding_of(stream)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            problem = f"the archive is damaged: {error}"
            raise InputError.at(file, problem, "Copy it again.") from None
        stream.seek(0)
        with io.TextIOWrapper(stream, encoding, newline="") as text:
            yield text


def _dialect(opening: str) -> tuple[str, bool]:
    """The delimiter that splits most rows alike, and whether a space follows it."""
    if declared := re.match(r"sep=(.)[\r\n]", opening):
        return declared[1], False

    def split(delimiter: str) -> list[list[str]]:
        reader = csv.reader(io.StringIO(opening, newline=""), delimiter=delimiter)
        return [cells for cells in itertools.islice(reader, _ROWS_TO_JUDGE_BY) if any(cells)]

    def score(delimiter: str) -> tuple[int, int]:
        rows = split(delimiter)
        # Names tell a delimiter from the | or ; inside every value of a list column.
        widths = {len(cells) for cells in rows[:10] if _are_names(cells)} - {1}
        counts = Counter(len(cells) for cells in rows)
        return max(((counts[width], width) for width in widths), default=(0, 0))

    delimiter = max(DELIMITERS, key=score)
    rows = split(delimiter)
    if not score(delimiter)[0] and rows and not _are_names(rows[0]):
        delimiter = max(DELIMITERS, key=opening.count)
    after_delimiter = [cell for cells in split(delimiter) for cell in cells[1:] if cell]
    spaced = sum(cell.startswith(" ") for cell in after_delimiter)
    return delimiter, spaced > 0.9 * len(after_delimiter)


def _are_names(cells: list[str]) -> bool:
    filled = [cell.strip(' "') for cell in cells if cell.strip()]
    return all(re.fullmatch(r"[^\W\d][\w .-]*(:[\w(), <>]+)?", cell) for cell in filled)


def _rows(file: Path, text: TextIO, delimiter: str, spaced: bool) -> Iterator[Row]:
    line, room = 1, limits.ROW_CHARACTERS

    def lines() -> Iterator[str]:
        nonlocal room
        while piece := text.readline(room + 1):
            if (room := room - len(piece)) < 0:
                problem = f"the row is longer than {limits.ROW_CHARACTERS:,} characters"
                raise InputError.at(f"{file}:{line}", problem, "Check its quotes and line ends.")
            yield (piece.lstrip("\ufeff") if line == 1 else piece).rstrip("\x1a")

    reader = csv.reader(lines(), delimiter=delimiter, skipinitialspace=spaced, strict=True)
    try:
        for cells in reader:
            if len(cells) > limits.COLUMNS and any(cells[limits.COLUMNS :]):
                problem = f"the row has more than {limits.COLUMNS:,} cells"
                raise InputError.at(f"{file}:{line}", problem, "Check its line ends.")
            if "".join(cells).strip() and not (line == 1 and cells[0].startswith("sep=")):
                yield line, cells if len(cells) <= limits.COLUMNS else cells[: limits.COLUMNS]
            line, room = reader.line_num + 1, limits.ROW_CHARACTERS
    except csv.Error as error:
        remedy = 'Close every quoted cell, and write a quote inside one as "".'
        raise InputError.at(f"{file}:{line}", f"broken quoting: {error}", remedy) from None


def _refuse_other_delimiters(file: Path, rows: list[Row]) -> None:
    """Raise if the only column looks like several, split by spaces or full-width marks."""
    line, header = rows[0]
    widths = {len(re.split(r"[\s，；]+", cells[0].strip())) for _, cells in rows}
    is_alike = len(rows) > 1 and len(widths) == 1 and widths != {1}
    if len(header) == 1 and (is_alike or re.search("[，；]", header[0])):
        raise InputError.at(
            f"{file}:{line}",
            "the columns seem to be separated by spaces or full-width punctuation",
            "Separate them by commas or tabs. If it is one column, head it with one word.",
        )


def _count_titles(rows: list[list[str]]) -> int:
    """Count the rows above the header: they fill fewer cells, and are not column names."""
    filled = [sum(bool(cell.strip()) for cell in cells) for cells in rows]
    usual_width = Counter(map(len, rows[::-1])).most_common(1)[0][0]
    for index, cells in enumerate(rows[:10]):
        is_note = cells[0].startswith("#") and len(cells) != usual_width
        is_title = filled[index] < max(filled) and (filled[index] == 1 or not _are_names(cells))
        if not is_note and not is_title:
            # With no names below it, the first row is a faulty header rather than a title.
            return index if _are_names(cells) else 0
    return 0


def _body(file: Path, rows: Iterator[Row], header: list[str]) -> Iterator[Row]:
    width = len(header)
    named = max(i for i, name in enumerate(header, 1) if name.strip())
    for line, cells in rows:
        if len(cells) != width:
            if len(cells) < named or any(cell.strip() for cell in cells[width:]):
                raise InputError.at(
                    f"{file}:{line}",
                    f"the row has {len(cells)} cells, and the header has {named}",
                    "Give every row one cell a column, quote cells that hold the delimiter, "
                    "and remove notes and totals.",
                )
            cells = (cells + [""] * width)[:width]
        if cells == header and width > 1:
            problem = "the header appears again"
            raise InputError.at(f"{file}:{line}", problem, "Remove this row.")
        yield line, cells


def _without_a_total(file: Path, rows: Iterator[Row], column: int) -> Iterator[Row]:
    labels: Counter[str] = Counter()
    count, line, label = 0, 0, ""
    for line, cells in rows:
        count, label = count + 1, cells[column]
        if _TOTAL.fullmatch(label):
            labels[label] += 1
        yield line, cells
    if count > 1 and labels[label] == 1:
        problem = f'the last row, "{label}", looks like a sum of the others'
        remedy = "Remove it. If it is data, move it above another row."
        raise InputError.at(f"{file}:{line}", problem, remedy)
