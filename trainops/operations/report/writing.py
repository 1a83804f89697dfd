"""`invoke report`: collect the runs and write the page."""

from collections.abc import Sequence
from pathlib import Path

from trainops.config.environment import Environment
from trainops.errors import InputError
from trainops.operations.lookup import open_run
from trainops.operations.report.collect import ReportedRun, collect
from trainops.operations.report.page import render
from trainops.progress import Progress


def write_report(
    environment: Environment, references: Sequence[str], out: str | None, progress: Progress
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
    page = render(shown, environment.secrets)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(page, encoding="utf-8", errors="replace")
    return path, list(subjects)
