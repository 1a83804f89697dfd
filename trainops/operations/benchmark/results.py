"""The result folder and log lines that the old tool wrote, and the speed that they show."""

import os
import re
import shutil
import statistics
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path

from trainops.config.benchmark import MODEL
from trainops.operations.benchmark.launch import HW_LOG
from trainops.runs.record import Record

PREFIX = f":::ABK 1.0.0 {MODEL}"
FPS = re.compile(rf'^{re.escape(PREFIX)} .* fps: "?\s*(\d+(?:\.\d+)?)', re.MULTILINE)
MARKER = "run-id"


def open_folder(top: Path, record: Record, logs: Path, names: Mapping[str, str]) -> Path:
    """Make the result folder, with links to the growing logs. `names` is by replica."""
    moment = record.created.astimezone()
    while _is_taken(folder := top / f"training_job_{moment:%Y%m%d%H%M%S}", record):
        moment += timedelta(seconds=1)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / MARKER).write_text(f"{record.id}\n")
    for replica, name in names.items():
        _link(folder / f"train_{name}.log", logs / f"{replica}.log")
    return folder


def close_folder(folder: Path, record: Record, logs: Path, names: Mapping[str, str]) -> None:
    """Fill the result folder with the collected output, and replace the links with files."""
    assert record.output_dir is not None
    shutil.copytree(
        record.output_dir, folder, True, copy_function=_link_or_copy, dirs_exist_ok=True
    )
    verdict = f"{PREFIX} train {'success' if record.state == 'succeeded' else 'failed'}\n"
    seconds = round(sum(stage.seconds for stage in record.stages if stage.name == "run"))
    total = f"{PREFIX} train total time {seconds // 3600}:{seconds // 60 % 60}:{seconds % 60}\n"
    for replica, name in names.items():
        _copy_with(logs / f"{replica}.log", folder / f"train_{name}.log", verdict)
        _copy_with(Path(record.output_dir, name, HW_LOG), folder / name / HW_LOG, verdict + total)
    _link(folder / HW_LOG, Path(next(iter(names.values())), HW_LOG))


def logged_speed(folder: Path) -> float | None:
    """Return the mean rate after the warm-up. Every rank logs the whole job's, so one is read."""
    figures = [float(n) for n in FPS.findall((folder / HW_LOG).read_text(errors="replace"))]
    return statistics.mean(figures[1:] or figures) if figures else None


def _is_taken(folder: Path, record: Record) -> bool:
    marker = folder / MARKER
    return folder.exists() and not (marker.exists() and marker.read_text().strip() == record.id)


def _link(path: Path, target: Path) -> None:
    path.unlink(missing_ok=True)
    path.symlink_to(target)


def _link_or_copy(source: str, target: str) -> None:
    """Hard-link a file if possible, since checkpoints are large."""
    Path(target).unlink(missing_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def _copy_with(source: Path, target: Path, ending: str) -> None:
    target.parent.mkdir(exist_ok=True)
    target.unlink(missing_ok=True)
    if source.exists():
        shutil.copy(source, target)
    with target.open("a") as file:
        file.write(ending)
