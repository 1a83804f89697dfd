"""Test the CPU image by training in it. Its supervisor gives the verdict, as for any run."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from trainops.config.job import Job
from trainops.errors import StageError
from trainops.images import container
from trainops.operations import trial
from trainops.operations.pack import commands
from trainops.paths import shown
from trainops.progress import Progress
from trainops.runs.logs import LogReader
from trainops_supervisor import folder
from uaitrain.contract import OUTPUT_DIR

if TYPE_CHECKING:
    from trainops.images.engine import Engine

RUN_DIR = "/opt/trainops/run"


@dataclass(frozen=True)
class LocalTestResult:
    output_dir: Path
    models: list[str]
    metrics: dict[str, float | None]


def run(
    engine: "Engine", image: str, job: Job, data: Mapping[str, Path], work: Path, progress: Progress
) -> LocalTestResult:
    """Train in the image, and raise unless that makes a model."""
    launch, plan = _fresh_launch(work), commands.plan_for(job)
    folder.write(launch.plan, plan.as_json())
    output, logs = Path(launch.run_dir, "output"), LogReader(Path(launch.logs))

    def show(is_complete: bool = False) -> None:
        for lines in logs.read(is_complete):
            progress.log(lines)

    supervise = ["python", "-m", "trainops_supervisor", RUN_DIR, "1", plan.replicas[0].name]
    mounts = {**data, OUTPUT_DIR: output, RUN_DIR: Path(launch.run_dir)}
    last_lines = container.run(engine, commands.container_for(job, image, supervise, mounts), show)
    show(is_complete=True)
    verdict = folder.read(launch.verdict)
    if verdict is None:
        fault = trial.with_last_lines("its container ended without a verdict", last_lines)
    elif failure := verdict["failure"]:
        fault = trial.with_last_lines(failure["reason"], failure["last_lines"])
    elif not (fault := trial.not_finite(verdict["metrics"]) or ""):
        return LocalTestResult(output, verdict["models"], verdict["metrics"])
    remedy = f"Nothing was pushed. Fix the job; its logs are in {shown(launch.logs)}."
    raise StageError.at(f"the CPU image of {job.name}", f"failed its test: {fault}", remedy)


def _fresh_launch(work: Path) -> folder.Launch:
    """Make a new launch folder, so that an earlier test's model cannot pass for this one's."""
    for earlier in work.glob("test-*"):
        shutil.rmtree(earlier, ignore_errors=True)  # The container's root may own some of it.
    launch = folder.Launch(tempfile.mkdtemp(prefix="test-", dir=work), 1)
    for path in (Path(launch.run_dir, "output"), Path(launch.logs), Path(launch.report("")).parent):
        path.mkdir(parents=True)
    return launch
