"""Pin `model://` inputs to runs and `hf://` inputs to commits, for as long as a run lasts."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from trainops.config.job import Job
from trainops.config.model_address import ModelAddress
from trainops.config.scoring import MODEL
from trainops.errors import Finding, InputError, did_you_mean
from trainops.operations.collect import RunOutput
from trainops.operations.promotion import current_run, load_run
from trainops.progress import Progress
from trainops.provision.hub_inputs import HubInput
from trainops.runners import runner_of
from trainops.runners.api import Runner
from trainops.runs.record import Record
from trainops.target import Parent, Target


def with_parents(
    target: Target, runner: Runner, progress: Progress, resume_from: Record | None = None
) -> Target:
    """Return the target with its parents. A resumed run keeps those that it started with."""
    target = with_revisions(target, progress, resume_from)
    job = target.job
    if target.parents.keys() == job.model_inputs.keys():
        return target
    parents: dict[str, Parent | None] = {}
    for name, address in job.model_inputs.items():
        if resume_from and resume_from.request.inputs.get(name) == str(address):
            pinned = resume_from.parents.get(name)
            record = load_run(runner, pinned) if pinned else None
        else:
            record = find_model(runner, address, job.where("inputs", name))
        if record is None:
            progress.note(f"Input {name} is empty: job {address.job} has no current model.")
            progress.warn_once(_unknown_job(job, name, runner))
            parents[name] = None
        else:
            output = RunOutput(runner_of(record, runner), record, progress)
            parents[name] = Parent(record.id, output.path, output.files, output.fetch_model)
    absent = frozenset(name for name, parent in parents.items() if parent is None)
    return replace(target, job=replace(job, absent_inputs=absent), parents=parents)


def _unknown_job(job: Job, name: str, runner: Runner) -> Iterator[Finding]:
    """Without this, a misspelt optional model would train from scratch every night."""
    other = job.model_inputs[name].job
    if other != job.name and not runner.store.ids(other):
        yield Finding(
            job.where("inputs", name),
            f"this environment has no run of a job {other}",
            f"{did_you_mean(other, [job.name])}A job is named after its folder.",
            "warning",
        )


def with_revisions(target: Target, progress: Progress, resume_from: Record | None = None) -> Target:
    revisions = dict(target.revisions)
    for name, address in target.job.hub_inputs.items():
        if resume_from and resume_from.request.inputs.get(name) == str(address):
            revisions[name] = resume_from.revisions[name]
        elif name not in revisions:
            revisions[name] = HubInput(target.job, name, target.environment).pin(progress.warn)
    return replace(target, revisions=revisions)


def find_model(runner: Runner, address: ModelAddress, where: str) -> Record | None:
    listed = f"`invoke runs --job {shlex.quote(address.job)}` lists its runs."
    if address.run:
        try:
            found = runner.store.find(address.run, address.job)
        except InputError as error:
            problem = f"{address}: {error.findings[0].problem}"
            raise InputError.at(where, problem, listed) from error
        record = runner_of(found, runner).observe(found)
    elif run_id := current_run(runner, address.job):
        record = load_run(runner, run_id)
    elif address.is_optional:
        return None
    else:
        other = "name one" if where == "--model" else f"write {address}?optional to start without"
        remedy = f"Promote one of its runs, or {other}. {listed}"
        raise InputError.at(where, f"job {address.job} has no current model", remedy)
    if record.job != address.job:
        raise InputError.at(where, f"{address}: run {record.id} is of job {record.job}", listed)
    if record.output_table:
        problem = f"run {record.id} scores a table, so it has no model"
        raise InputError.at(where, problem, f"It uses the model of run {record.parents[MODEL]}.")
    if record.state != "succeeded":
        problem = f"{address}: run {record.id} is {record.state}, so it has no model"
        raise InputError.at(where, problem, listed)
    return record
