"""The sizes of a benchmark, one after another."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from trainops.operations.benchmark import results, scaling
from trainops.operations.benchmark.launch import BenchmarkRun
from trainops.operations.benchmark.setup import Setup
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
    """It ends with the first run that fails."""
    ranks = {size: len(setup.seats(size)) for size in sizes}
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


def rehearse(setup: Setup, size: str, progress: Progress) -> tuple[list[Assignment], Plan]:
    with BenchmarkRun(setup, size, progress, is_dry=True) as run:
        run.check()
        return run.seats, run.rehearse()


def _measure(setup: Setup, size: str, top: Path, progress: Progress) -> Result:
    with BenchmarkRun(setup, size, progress, is_dry=False) as run:
        run.check()
        record = run.existing() or run.start(None)
        logs = Path(run.store.launch(record).logs)
        names = {seat.name: run.folder_of(seat) for seat in run.seats}
        folder = results.open_folder(top, record, logs, names)
        record = run.finish(record)
        record = record if record.output_dir else run.runner.collect(record)
    results.close_folder(folder, record, logs, names)
    logged = results.logged_speed(folder) if record.state == "succeeded" else None
    return Result(
        size, record, folder, logged and setup.program.true_speed(logged, setup.benchmark)
    )
