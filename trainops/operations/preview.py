"""`check` and `deploy --dry-run`: the pipeline's own checks and plan, with nothing started."""

from dataclasses import dataclass, replace

from trainops.errors import Finding, NoRoom, TrainopsError, raise_on_errors
from trainops.images.wanted import wanted_by
from trainops.operations import deploy
from trainops.operations.host_plan import missing_hosts
from trainops.operations.parents import with_parents, with_revisions
from trainops.operations.provisioning import pending_changes
from trainops.plan import Plan
from trainops.progress import Progress
from trainops.provision.playbook import Change
from trainops.runners import open_runner
from trainops.runners.api import Launcher, Options, RemoteLauncher
from trainops.target import Target


@dataclass(frozen=True)
class Preview:
    env: str
    job: str
    python: str
    requirements: list[str]
    inputs: dict[str, str]
    plan: Plan
    changes: list[Change]


def check(target: Target, offline: bool) -> list[Finding]:
    """Raise what would stop a deploy, and return the warnings."""
    with open_runner(target.environment, target.job) as runner:
        warnings = raise_on_errors(runner.check(target, offline, has_image=False))
        if offline:
            return warnings
        launcher, found = runner.launcher(target, Progress(), Options()), []
        if isinstance(launcher, RemoteLauncher):
            missing = missing_hosts(runner.cluster, launcher.playbooks())
            found += raise_on_errors([*missing, *launcher.check_room()])
        found += _pin_parents(launcher)
        return [*warnings, *dict.fromkeys([*found, *launcher.progress.warnings])]


def dry_run(target: Target, progress: Progress, options: Options) -> Preview:
    with open_runner(target.environment, target.job) as runner:
        return preview(runner.launcher(target, progress, options))


def preview(launcher: Launcher) -> Preview:
    deploy.check(launcher)
    changes = []
    if isinstance(launcher, RemoteLauncher) and launcher.options.prepare_hosts:
        changes = pending_changes(launcher.runner.cluster, launcher.playbooks(), launcher.progress)
    launcher.progress.raise_or_warn(_pin_parents(launcher))
    try:
        wanted, plan = wanted_by(launcher.job), launcher.plan("RUN")
    except NoRoom as error:
        if not launcher.options.wait:
            raise
        remedy = "A deploy would wait for that. A dry run cannot, since its plan names the cards."
        raise NoRoom(replace(error.findings[0], remedy=remedy)) from error
    return Preview(
        env=launcher.target.environment.name,
        job=launcher.job.name,
        python=wanted.python,
        requirements=wanted.requirements,
        inputs=launcher.request.inputs,
        plan=replace(plan, replicas=[replica.spelled_out() for replica in plan.replicas]),
        changes=changes,
    )


def _pin_parents(launcher: Launcher) -> list[Finding]:
    """Pin the job's inputs. Hosts that are yet to be prepared cannot be asked for a model."""
    pinning = Progress()
    launcher.target = with_revisions(launcher.target, pinning)
    try:
        launcher.target = with_parents(launcher.target, launcher.runner, launcher.progress)
    except TrainopsError as error:
        job = launcher.job
        if error.findings[0].where in (job.where("inputs", name) for name in job.model_inputs):
            raise
        return pinning.warnings + [replace(each, severity="warning") for each in error.findings]
    return pinning.warnings
