"""Runners start a plan and look after its run. Only this module chooses between them."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from trainops import paths
from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.config.pool import Pool
from trainops.config.schema import Mistake
from trainops.config.values import one_of
from trainops.errors import InputError
from trainops.runs.record import Record

if TYPE_CHECKING:
    from trainops.runners.api import Runner

RUNNERS = {
    "local": "trainops.runners.local.runner:LocalRunner",
    "ssh": "trainops.runners.ssh.runner:SshRunner",
    "kubernetes": "trainops.runners.kubernetes.runner:KubernetesRunner",
}
"""Each is imported only when it is used."""
ON_HOSTS = ("local", "ssh")
"""`trainops_runner: hosts` means one of these. The others are named as they are."""


def open_runner(environment: Environment, job: Job | None = None) -> "Runner":
    """Return the environment's runner, to use in a `with`. Nothing is contacted yet."""
    return _create(runner_name(environment, job), environment)


def runner_name(environment: Environment, job: Job | None = None) -> str:
    choices = ["hosts", *(name for name in RUNNERS if name not in ON_HOSTS)]
    try:
        name = one_of("runner", *choices)(environment.settings.trainops_runner)
    except Mistake as mistake:
        where, problem = environment.where("trainops_runner"), f"trainops_runner {mistake.problem}"
        raise InputError.at(where, problem, mistake.remedy) from mistake
    return _name_on_hosts(environment, job) if name == "hosts" else name


def runners_with_runs(environment: Environment, is_thorough: bool) -> list["Runner"]:
    """Return the runners to look for runs in. Benchmarks run on hosts even beside a cluster."""
    names = [runner_name(environment)]
    has_hosts = _marker(environment).exists() or (is_thorough and Pool(environment).prepared)
    if has_hosts and names[0] not in ON_HOSTS:
        names.append(_name_on_hosts(environment, None))
    return [_create(name, environment) for name in names]


def runner_of(record: Record, found_by: "Runner") -> "Runner":
    """Return the runner that looks after a run. It is closed with the one that found the record.

    On this machine, a run on cards is the SSH runner's, but its record is local.
    """
    if found_by.name == "local" and record.runner == "ssh":
        return found_by.cleanup.enter_context(_create("ssh", found_by.environment))
    return found_by


def remember_runs_on_hosts(environment: Environment) -> None:
    """Make `runs` and `last` look on the hosts too, from now on."""
    _marker(environment).parent.mkdir(parents=True, exist_ok=True)
    _marker(environment).touch()


def _name_on_hosts(environment: Environment, job: Job | None) -> str:
    """Plain processes are `local`. Another host, a container or a card takes `ssh`."""
    pool, settings = Pool(environment), environment.settings
    if settings.trainops_work_dir or settings.trainops_docker or not pool.is_this_machine:
        return "ssh"
    has_cards = pool.npu or Path("/dev/davinci_manager").exists()
    return "ssh" if job and job.uses_npus and has_cards else "local"


def _create(name: str, environment: Environment) -> "Runner":
    runner: Runner = resolve_name(RUNNERS[name])(environment)
    return runner


def _marker(environment: Environment) -> Path:
    return paths.home() / environment.name / "runs-on-hosts"
