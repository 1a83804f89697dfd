"""The sizes of a benchmark, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainops.errors import raise_on_errors
from trainops.operations.benchmark import results, scaling
from trainops.operations.benchmark.launch import BenchmarkLauncher
from trainops.operations.benchmark.setup import Setup
from trainops.operations.collect import collect
from trainops.operations.deploy import launch
from trainops.operations.follow import wait_and_collect
from trainops.plan import Plan
from trainops.progress import Progress
from trainops.runners.ssh.placement import Assignment
from trainops.runs.record import Record

FOLDER = "tf_ssd_resnet34"


@dataclass(frozen=True)
class Result:
    hardware: str
    record: Record
    folder: Path
    images_per_second: float | None


@dataclass(frozen=True)
class Sweep:
    results: list[Result]
    rows: list[scaling.Row]
    plot: Path | None


def sweep(setup: Setup, sizes: Sequence[str], out: Path, progress: Progress) -> Sweep:
    """Run each size in turn, and stop at the first that fails."""
    ranks = {size: len(setup.assignments(size)) for size in sizes}
    (out / FOLDER).mkdir(parents=True, exist_ok=True)
    done: list[Result] = []
    for size in sizes:
        progress.done, progress.run = [], None
        done.append(_measure(setup, size, out / FOLDER, progress))
        if done[-1].record.state != "succeeded":
            break
    rows = scaling.compare(ranks, {result.hardware: result.images_per_second for result in done})
    plot = None
    if len(done) > 1:
        plot = done[0].folder.with_name(f"scaling_{done[0].folder.name.rpartition('_')[2]}.svg")
        plot.write_text(scaling.plot(rows))
    return Sweep(done, rows, plot)


def dry_run_plan(setup: Setup, size: str, progress: Progress) -> tuple[list[Assignment], Plan]:
    with setup.open_runner() as runner:
        launcher = BenchmarkLauncher(runner, setup, size, progress, is_dry=True)
        progress.raise_or_warn(launcher.check())
        return launcher.assignments, launcher.plan("RUN")


def _measure(setup: Setup, size: str, top: Path, progress: Progress) -> Result:
    with setup.open_runner() as runner:
        launcher = BenchmarkLauncher(runner, setup, size, progress, is_dry=False)
        raise_on_errors(launcher.check())  # Before any host is contacted.
        record = launch(launcher)
        logs = Path(runner.store.launch(record).logs)
        names = {each.name: launcher.folder_of(each) for each in launcher.assignments}
        folder = results.open_folder(top, record, logs, names)
        record = wait_and_collect(runner, record, progress)
        record = record if record.output_dir else collect(runner, record, progress)
    results.close_folder(folder, record, logs, names)
    logged = results.logged_speed(folder) if record.state == "succeeded" else None
    return Result(
        size, record, folder, logged and setup.program.true_speed(logged, setup.benchmark)
    )
