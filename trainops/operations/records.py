"""What the deploy pipeline writes in a run's record, on every runner."""

import getpass
import os
import subprocess
from pathlib import Path

from trainops.runners.api import Launcher
from trainops.runs import names
from trainops.runs.record import Record, now


def new_record(launcher: Launcher) -> Record:
    """Return a new run's record, or that of an unfinished run, reopened for another launch."""
    job, name, resume_from = launcher.job, launcher.options.name, launcher.options.resume_from
    if resume_from and resume_from.state != "succeeded":
        changes = {"request": launcher.request, "runner": launcher.runner.name}
        record = resume_from.model_copy(update=changes)
        record.reopen()
        return record
    record = Record(
        id=names.fresh_id(job.name) if name is None else names.id_for_name(name),
        name=name,
        env=launcher.target.environment.name,
        job=job.name,
        runner=launcher.runner.name,
        user=_user(),
        commit=resume_from.commit if resume_from else _commit(job.home),
        created=now(),
        request=launcher.request,
    )
    if resume_from:
        note = f"Run {record.id} goes on from a copy of the output of {resume_from.id}."
        launcher.progress.note(note)
    return record


def mark_launched(record: Record, launcher: Launcher) -> None:
    """Record the stages' times, the number of accelerators and the time of the launch."""
    for stage in launcher.progress.done:
        record.time_stage(stage.name, stage.seconds, stage.skipped)
    sizes = [launcher.job.resources(role) for role, _ in launcher.job.slots()]
    asked = sum((size.gpu or 0) + (size.npu or 0) for size in sizes)
    record.accelerators = sum(map(len, record.cards.values())) or asked
    record.store_uri = launcher.target.store_uri(record.id)
    if record.store_uri:
        record.output_uri = f"{record.store_uri}/output/"
    record.launched = now()


def _user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return str(os.getuid())


def _commit(folder: Path) -> str | None:
    """Return the folder's git commit, with `-dirty` if the repository has changes."""
    options = ["--always", "--dirty", "--abbrev=40", "--exclude=*"]
    try:
        done = subprocess.run(
            ["git", "-C", str(folder), "describe", *options], capture_output=True, text=True
        )
    except FileNotFoundError:
        return None
    return done.stdout.strip() or None
