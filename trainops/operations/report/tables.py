"""The page's tables: a row for each fact, a column for each run."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from trainops.errors import counted
from trainops.runs.record import Record
from trainops.runs.settings import HIDDEN, is_secret


@dataclass(frozen=True)
class Cell:
    text: str | None
    """None where the run has no such thing."""
    percent: float | None = None
    """The length of its bar."""


@dataclass(frozen=True)
class Row:
    name: str
    cells: list[Cell]
    differs: bool = False


def results(records: Sequence[Record]) -> list[Row]:
    return _rows([{k: number(v) for k, v in r.metrics.items()} | _effort(r) for r in records])


def stages(records: Sequence[Record]) -> list[Row]:
    return _bars([{s.name: None if s.skipped else s.seconds for s in r.stages} for r in records])


def states(records: Sequence[Record]) -> list[Row]:
    return _bars([record.state_seconds for record in records])


def time_lost(records: Sequence[Record]) -> list[Row]:
    """A row for each restart, and one for their sum."""

    def column(record: Record) -> dict[str, str]:
        steps = {(each.launch, each.attempt - 1): each.steps_lost for each in record.resumes}
        texts = {"in all": _loss(record.seconds_lost, record.steps_lost)}
        for each in record.restarts:
            launch = f" of launch {each.launch}" if record.launch > 1 else ""
            loss = _loss(each.seconds, steps.get((each.launch, each.attempt)))
            texts[f"after attempt {each.attempt}{launch}"] = f"{loss}: {each.reason}"
        return texts if record.restarts else {}

    return _rows(list(map(column, records)))


def _loss(seconds: float, steps: int | None) -> str:
    return duration(seconds) + (f", and {counted(steps, 'step')} done again" if steps else "")


def configuration(settings: Sequence[Mapping[str, str]]) -> list[Row]:
    """The rows of settings. Keys of one section stay together, whichever run has them."""
    rows = _rows(settings, is_compared=True)
    sections = list(dict.fromkeys(row.name.partition(".")[0] for row in rows))
    rows.sort(key=lambda row: sections.index(row.name.partition(".")[0]))
    return [
        Row(row.name, [Cell(cell.text and HIDDEN) for cell in row.cells], row.differs)
        if is_secret(row.name)
        else row
        for row in rows
    ]


def origin(records: Sequence[Record]) -> list[Row]:
    made_of = [
        {"job": r.job, "commit": r.commit, "image": r.image, "user": r.user, "hosts": _hosts(r)}
        | {f"model {name}": run for name, run in r.parents.items()}
        | {f"revision of {name}": commit for name, commit in r.revisions.items()}
        for r in records
    ]
    own = [
        {"created": moment(r.created), "ended": moment(r.ended), "output": r.output_uri}
        for r in records
    ]
    return _rows(made_of, is_compared=True) + _rows(own)


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "NaN"
    if math.isfinite(value) and abs(value) < 1e12 and (value % 1 == 0 or abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.4g}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"


def moment(time: datetime | None) -> str | None:
    return f"{time.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC" if time else None


def _hosts(record: Record) -> str:
    cards = {host: ", ".join(map(str, ids)) for host, ids in record.cards.items()}
    return ", ".join(f"{h} (cards {cards[h]})" if cards.get(h) else h for h in record.hosts)


def _effort(record: Record) -> dict[str, str | None]:
    step, rate, minutes = record.global_step, record.steps_per_second, record.accelerator_minutes
    is_named = any(record.metrics.get(name) == step for name in ("step", "global_step"))
    return {
        "steps": None if step is None or is_named else number(step),
        "steps a second": None if rate is None else number(rate),
        "accelerator-minutes": number(round(minutes, 1)) if minutes else None,
        "launches": str(record.launch) if record.launch > 1 else None,
        "attempts": str(record.attempts) if record.attempts > 1 else None,
    }


def _rows(columns: Sequence[Mapping[str, str | None]], is_compared: bool = False) -> list[Row]:
    rows = []
    for name in dict.fromkeys(name for column in columns for name in column):
        texts = [column.get(name) or None for column in columns]
        if any(texts):
            rows.append(Row(name, list(map(Cell, texts)), is_compared and len(set(texts)) > 1))
    return rows


def _bars(columns: Sequence[Mapping[str, float | None]]) -> list[Row]:
    longest = max((seconds or 0 for column in columns for seconds in column.values()), default=0)

    def cell(column: Mapping[str, float | None], name: str) -> Cell:
        if (seconds := column.get(name)) is None:
            return Cell("skipped" if name in column else None)
        return Cell(duration(seconds), round(100 * max(seconds, 0) / (longest or 1), 1))

    names = dict.fromkeys(name for column in columns for name in column)
    return [Row(name, [cell(column, name) for column in columns]) for name in names]
