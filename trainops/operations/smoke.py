"""`deploy --smoke`: a short trial on this machine, before a job takes anybody else's time."""

import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

from trainops import paths
from trainops.config.schema import Mistake
from trainops.config.values import duration
from trainops.errors import Finding, InputError, StageError
from trainops.operations import trial
from trainops.operations.deploy import Options, launch
from trainops.operations.follow import follow
from trainops.operations.parents import with_parents
from trainops.plan import Plan
from trainops.progress import Progress, Stage
from trainops.runners import open_runner
from trainops.runners.local.launcher import LocalLauncher
from trainops.runners.local.runner import LocalRunner
from trainops.runs.logs import Lines
from trainops.runs.record import Record
from trainops.runs.store import RunStore
from trainops.target import Target

DEFAULT_SECONDS = 60.0
GRACE_SECONDS = 5.0


def seconds_in(text: str | None) -> float:
    try:
        return DEFAULT_SECONDS if text is None else duration(text)
    except Mistake as mistake:
        raise InputError.at("--smoke-time", mistake.problem, mistake.remedy) from mistake


def try_here(target: Target, progress: Progress, options: Options, seconds: float) -> None:
    """Run a trial, and raise unless it passes. Only a failed trial leaves its folder."""
    with progress.stage("smoke", f"a trial of up to {seconds:g} s on this machine") as stage:
        progress.raise_or_warn(_findings(target, options))
        trials = paths.home() / target.environment.name / "smoke"
        trials.mkdir(parents=True, exist_ok=True)
        store = RunStore(Path(tempfile.mkdtemp(dir=trials, prefix="trial-")))
        try:
            with open_runner(target.environment, target.job) as runner:
                shrunk = _shrunk(with_parents(target, runner, progress), seconds)
                record = _run(shrunk, _NestedProgress(stage, progress), store)
        except BaseException:
            shutil.rmtree(store.root, ignore_errors=True)
            raise
        folder = store.folder(record.id)
        is_cut_short = record.reason_code == "max_time"
        has_output = any(p.is_file() and p.stat().st_size for p in (folder / "output").rglob("*"))
        if fault := _fault(record, is_cut_short, has_output):
            problem = trial.with_last_lines(f"the trial failed: {fault}", record.last_lines)
            remedy = (
                f"Nothing was deployed. Fix the job; its logs are in {paths.shown(folder)}/logs."
            )
            raise StageError.at(f"--smoke, {record.failed_in or record.job}", problem, remedy)
        if is_cut_short and not (has_output or record.metrics):
            problem = f"in {seconds:g} s the job neither logged a step or a loss nor wrote a file"
            remedy = "It did not crash. To see it train, give a longer --smoke-time."
            progress.warn(Finding("--smoke", problem, remedy, "warning"))
        shutil.rmtree(store.root, ignore_errors=True)
        stage.detail = f"still running after {seconds:g} s" if is_cut_short else "ran to its end"


def _findings(target: Target, options: Options) -> list[Finding]:
    job, environment = target.job, target.environment
    # The deploy itself shows the warnings.
    with open_runner(environment, job) as runner:
        found = runner.check(target, offline=True, has_image=bool(options.image))
    findings = [finding for finding in found if finding.severity == "error"]
    if job.reads_tables and environment.settings.trainops_maxcompute_cluster_only:
        where = environment.where("trainops_maxcompute_cluster_only")
        problem = "only pods can read the job's tables, so it cannot be tried on this machine"
        findings.append(Finding(where, problem, "Leave out --smoke."))
    if options.image or job.spec.dockerfile:
        problem = "the trial runs the job's folder on its `python` and `requirements`, in no image"
        findings.append(Finding("--smoke", problem, "`invoke pack` tests an image.", "warning"))
    return findings


def _shrunk(target: Target, seconds: float) -> Target:
    """Scale the job down. It reads the environment's data, but stores and notifies nothing."""
    job = trial.scaled_down(target.job, list(target.job.replicas))
    grace = min(target.environment.settings.trainops_grace, GRACE_SECONDS)
    quiet = target.environment.changed(trainops_grace=grace, trainops_store="", trainops_webhook="")
    job = trial.changed(job, max_time=seconds, expect={}, promote={})
    return replace(target, environment=quiet, job=job)


def _fault(record: Record, is_cut_short: bool, has_output: bool) -> str | None:
    if record.state != "succeeded" and not is_cut_short:
        return record.reason or record.state
    if not (is_cut_short or has_output):
        return "the job exited 0, but left nothing in its output folder"
    return trial.not_finite(record.metrics)


def _run(target: Target, progress: Progress, store: RunStore) -> Record:
    """Train in a store of its own, so the trial is not among the runs and moves no `latest`."""
    with LocalRunner(target.environment, store) as runner:
        try:
            record = launch(_CpuLauncher(runner, target, progress, Options()))
            return follow(runner, record, progress)
        finally:
            if progress.run:  # Unlike a run, a trial ends with the command that started it.
                runner.stop(progress.run)


class _CpuLauncher(LocalLauncher):
    def plan(self, run_id: str) -> Plan:
        plan = super().plan(run_id)
        return replace(plan, env=plan.env | {"CUDA_VISIBLE_DEVICES": ""})


class _NestedProgress(Progress):
    """Shows the trial's stages as the details of one."""

    def __init__(self, stage: Stage, outer: Progress) -> None:
        super().__init__()
        self._stage, self._outer = stage, outer

    def began(self, stage: Stage) -> None:
        self._stage.tell(f"{stage.name}: {stage.detail}")

    def log(self, lines: Lines) -> None:
        self._outer.log(lines)
