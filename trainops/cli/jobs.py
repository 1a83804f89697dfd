"""Tasks on a job."""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING

from trainops.cli.task import findings_json, print_json, task
from trainops.errors import counted

if TYPE_CHECKING:
    from trainops.progress import Progress
    from trainops.runs.record import Record


@task(
    changes=True,
    name="Name the run. Asking for that name again returns the same run.",
    image="Use this digest from `invoke push`, and build nothing.",
    smoke="First try the job on this machine, and deploy only if that goes well.",
    smoke_time="How long that trial may train, such as 90s or 5m. Default: 60s. Implies --smoke.",
)
def deploy(
    env: str = "local",
    job: str | None = None,
    set: Sequence[str] = (),
    param: Sequence[str] = (),
    name: str | None = None,
    image: str | None = None,
    smoke: bool = False,
    smoke_time: str | None = None,
    dry_run: bool = False,
    detach: bool = False,
    yes: bool = False,
    json: bool = False,
    quiet: bool = False,
) -> int:
    """Train a job and return its model.

    Example: invoke deploy --job easyrec --set args.train_config.num_steps=800
    """
    from trainops.cli import show
    from trainops.cli.terminal import Terminal, reporting
    from trainops.operations import preview
    from trainops.operations.deploy import Options, deploy
    from trainops.operations.smoke import seconds_in, try_here
    from trainops.operations.target import open_target

    target, options = open_target(env, job, set, param), Options(name, image, yes, detach)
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
        print_json({"dry_run": True, **asdict(planned)})
    else:
        show.preview(planned)
    return 0


@task(offline="Look at files only; contact nothing.")
def check(
    env: str = "local",
    job: str | None = None,
    set: Sequence[str] = (),
    param: Sequence[str] = (),
    offline: bool = False,
    json: bool = False,
) -> None:
    """Find what would stop a deploy, without starting one.

    Example: invoke check --job easyrec --offline
    """
    from trainops.operations import preview
    from trainops.operations.target import open_target

    target = open_target(env, job, set, param)
    warnings = preview.check(target, offline)
    for warning in warnings:
        print(warning, file=sys.stderr)
    if json:
        print_json(findings_json(warnings))
    elif warnings:
        count = counted(len(warnings), "warning")
        print(f"Job {target.job.name} has no errors for {target.environment.name}, but {count}.")
    else:
        print(f"Job {target.job.name} is ready for {target.environment.name}.")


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
    """Pin a job's Python and packages, with hashes, in job.lock.

    Example: invoke lock --job easyrec
    """
    from trainops.images.lock import FILE_NAME
    from trainops.operations.lock import lock_job
    from trainops.operations.target import open_target
    from trainops.paths import shown

    loaded = open_target(env, job, params=param).job
    pinned, is_changed = lock_job(loaded, platform, upgrade)
    path = loaded.folder / FILE_NAME
    if json:
        print_json({"path": path, "changed": is_changed, "platforms": list(pinned.platforms)})
    else:
        verb = "now pins" if is_changed else "already pins"
        for name, pins in pinned.platforms.items():
            contents = f"Python {pinned.wanted.python} and {len(pins.packages)} packages"
            print(f"{shown(path)} {verb} {contents} for {name}.")
