"""`invoke report`: write the page. Every value is escaped, and its secrets are masked."""

import re
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path

import jinja2
from markupsafe import Markup

from trainops.config.environment import Environment
from trainops.errors import InputError
from trainops.operations.lookup import open_run
from trainops.operations.report import tables
from trainops.operations.report.charts import FRAME, charts
from trainops.operations.report.collect import ReportedRun, collect
from trainops.progress import Progress
from trainops.runs.ranking import Ranking
from trainops.runs.reasons import remedy_for
from trainops.runs.record import now
from trainops.runs.settings import SHORTEST_GUESS, secrets_in
from trainops_supervisor import masking

COLOURS = 6
OPEN_CHARTS = 6
TERMINAL_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f]")


def write_report(
    environment: Environment,
    references: Sequence[str],
    out: str | None,
    progress: Progress,
    sort: str | None = None,
) -> tuple[Path, list[str]]:
    """Write the report. Return its path and its runs' ids, without repeats."""
    chosen = Path(out).expanduser().absolute() if out else None
    if chosen and chosen.is_dir():
        raise InputError.at("--out", f"{out} is a folder", "Name a file, such as report.html.")
    subjects: dict[str, ReportedRun] = {}
    for reference in references:
        with open_run(environment, reference) as (runner, record):
            if record.id not in subjects:
                subjects[record.id] = collect(runner, record, progress)
    shown = list(subjects.values())
    path = chosen or shown[0].folder / "report.html"
    page = render(shown, environment.secrets, sort)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")
    return path, list(subjects)


def render(subjects: Sequence[ReportedRun], secrets: Iterable[str], sort: str | None = None) -> str:
    guessed = (text for subject in subjects for text in secrets_in(subject.settings))
    hidden = {*secrets, *(text for text in guessed if len(text) >= SHORTEST_GUESS)}
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        finalize=partial(_cleaned, masking.forms(hidden)),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["colour"] = lambda index: Markup(f"c{index % COLOURS:d}")
    records = [subject.record for subject in subjects]
    ranking = Ranking.of(sort, records) if sort else Ranking.usual(records)
    drawn = charts([subject.curves for subject in subjects])
    shown = min(OPEN_CHARTS, sum(chart.is_curve for chart in drawn) or len(drawn))
    configuration = tables.configuration([subject.settings for subject in subjects])
    return templates.get_template("page.html.j2").render(
        title=", ".join(dict.fromkeys(record.job for record in records)),
        subjects=subjects,
        labels=[record.name or record.id for record in records],
        is_comparison=len(subjects) > 1,
        ranking=ranking,
        best=ranking.best(records) if ranking and len(records) > 1 else None,
        remedy_for=remedy_for,
        frame=FRAME,
        charts=drawn[:shown],
        more_charts=drawn[shown:],
        results=tables.results(records),
        differences=[row for row in configuration if row.differs],
        stages=tables.stages(records),
        states=tables.states(records),
        time_lost=tables.time_lost(records),
        configuration=configuration,
        origin=tables.origin(records),
        written=tables.moment(now()),
    )


def _cleaned(hidden: Sequence[str], value: object) -> object:
    if not isinstance(value, str) or isinstance(value, Markup):
        return value
    return masking.hide(TERMINAL_CODES.sub("", value), hidden)
