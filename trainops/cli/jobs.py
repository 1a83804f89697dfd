"""Tasks on a job, and on the workspace that holds it."""

import shlex
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from trainops.cli.printable import printable
from trainops.cli.task import (
    findings_json,
    print_findings,
    print_json,
    print_result,
    task,
)
from trainops.errors import InputError, counted, listing
from trainops.paths import shown

if TYPE_CHECKING:
    from trainops.progress import Progress
    from trainops.runs.record import Record
    from trainops.target import Target


@task(
    changes=True,
    folder="Where to make it. No file that is there is changed. With --job, the default is here.",
    job="Make no workspace, but write a first job.yml for the code in that folder.",
)
def init(folder: str, json: bool = False, job: bool = False) -> None:
    """Make a workspace of example inventories and jobs, or with --job a job.yml for your code.

    Example: invoke init work
    """
    from trainops.operations.workspace import make_workspace

    if job:
        _init_job(Path(folder), json)
        return
    if not folder:
        remedy = "For this folder, give a dot. For a job.yml beside your own code, pass --job."
        raise InputError.at("init", "the folder's name is empty", remedy)
    made = make_workspace(Path(folder))
    print_findings(made.warnings)
    if json:
        print_json(asdict(made))
        return
    where = shown(made.folder)
    print(f"{where} is a workspace. Files added: {len(made.written)}.")
    if made.kept:
        print(f"Kept as they were: {listing(made.kept)}.")
    # A workspace has no tasks.py, so `invoke` is of no use there.
    print("Next: " + ("" if where == "." else f"cd {shlex.quote(where)} && ") + "trainops deploy")


def _init_job(folder: Path, as_json: bool) -> None:
    from trainops.installation import program
    from trainops.operations.first_job.writing import write_first_job, written

    made = write_first_job(folder)
    if as_json:
        print_json(asdict(made))
    else:
        print(f"Wrote {shown(made.path)}. Check these guesses:")
        for guess in made.guesses:
            print(printable(f"  {guess.key}: {written(guess.value)}  ({guess.why})"))
    print_findings(made.warnings)
    if not as_json:
        print(f"Next: {program()} deploy --job {shlex.quote(shown(made.path.parent))}")


@task(
    changes=True,
    image="Use this digest from `invoke push`, and build nothing.",
    smoke="First try the job on this machine, and deploy only if that goes well.",
    smoke_time="How long that trial may train, such as 90s or 5m. Default: 60s. Implies --smoke.",
)
def deploy(
    target: "Target",
    env: str = "local",
    name: str | None = None,
    image: str | None = None,
    smoke: bool = False,
    smoke_time: str | None = None,
    dry_run: bool = False,
    detach: bool = False,
    yes: bool = False,
    json: bool = False,
    quiet: bool = False,
    wait: bool = False,
) -> int:
    """Train a job and return its model.

    Example: invoke deploy --job easyrec --set args.train_config.num_steps=800
    """
    from trainops.cli import show
    from trainops.cli.terminal import Terminal, reporting
    from trainops.operations import preview
    from trainops.operations.deploy import Options, deploy
    from trainops.operations.smoke import seconds_in, try_here

    options = Options(name, image, yes, detach, wait=wait)
    trial_seconds = seconds_in(smoke_time) if smoke or smoke_time is not None else None

    def operation(progress: "Progress") -> "Record":
        if trial_seconds is not None:
            try_here(target, progress, options, trial_seconds)
        return deploy(target, progress, options)

    if not dry_run:
        return reporting(operation, env, json, quiet)
    if trial_seconds is not None:
        print("A dry run starts nothing, so it skips the trial.", file=sys.stderr)
    with Terminal() as terminal:
        planned = preview.dry_run(target, terminal, options)
    if json:
        print_json({"dry_run": True, **asdict(planned), "warnings": terminal.warning_texts()})
    else:
        show.preview(planned)
    return 0


@task(
    offline="Look at files only; contact nothing.",
    notify="Send a test message to trainops_webhook. A job is then checked only if --job names it.",
)
def check(
    env: str = "local",
    job: str | None = None,
    set: Sequence[str] = (),
    param: Sequence[str] = (),
    offline: bool = False,
    json: bool = False,
    notify: bool = False,
) -> None:
    """Find what would stop a deploy, without starting one.

    Example: invoke check --job easyrec --offline
    """
    from trainops.config.environment import open_environment
    from trainops.operations import versions
    from trainops.operations.target import open_target
    from trainops.runs.webhook import send_test

    if notify:
        if offline:
            raise InputError.at("--notify", "--offline contacts nothing", "Leave one of them out.")
        send_test(open_environment(env, set))
        sent = "The webhook took a test message from this machine."
        if not job:
            print_result(json, findings_json([]) | {"notified": True}, sent)
            return
        print(sent, file=sys.stderr)
    target = open_target(env, job, set, param)
    found, job, env = versions.check(target, offline), target.job.name, target.environment.name
    warnings = found.findings
    print_findings([*found.comparisons, *warnings])
    if warnings:
        verdict = f"Job {job} has no errors for {env}, but {counted(len(warnings), 'warning')}."
    else:
        verdict = f"Job {job} is ready for {env}."
    document = findings_json(warnings) | ({"notified": True} if notify else {})
    if found.comparisons:
        document["versions"] = [each.as_json() for each in found.comparisons]
    print_result(json, document, verdict)


@task(
    changes=True,
    platform="linux-64 (the default) or linux-aarch64. May be repeated.",
    upgrade="Take the newest versions, even where the lock still fits.",
)
def lock(
    env: str = "local",
    job: str | None = None,
    param: Sequence[str] = (),
    platform: Sequence[str] = (),
    upgrade: bool = False,
    json: bool = False,
) -> None:
    """Pin a job's Python, packages and hf:// inputs in job.lock.

    Example: invoke lock --job easyrec
    """
    from trainops.images.lock import FILE_NAME
    from trainops.operations.lock import lock_job
    from trainops.operations.target import open_target
    from trainops.provision import hub_inputs

    target = open_target(env, job, params=param)
    loaded, revisions = target.job, hub_inputs.commits(target.job, target.environment, upgrade)
    pinned, is_changed = lock_job(loaded, platform, upgrade, revisions)
    path = loaded.folder / FILE_NAME
    if json:
        print_json({"path": path, "changed": is_changed, "platforms": list(pinned.platforms)})
    else:
        verb = "now pins" if is_changed else "already pins"
        for name, pins in pinned.platforms.items():
            contents = f"Python {pinned.wanted.python} and {pins.count} packages"
            print(f"{shown(path)} {verb} {contents} for {name}.")
        for address, commit in revisions.items():
            print(f"{shown(path)} {verb} {address} at {commit}.")
