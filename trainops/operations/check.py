"""Preflight: all that can be known before anything is built."""

from dataclasses import replace
from functools import partial
from pathlib import Path

from trainops.checks.bundle import check_carried
from trainops.checks.files import check_job, check_pairing
from trainops.checks.image import check_image
from trainops.checks.machine import check_machine
from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.config.pool import Pool
from trainops.errors import Finding, InputError, TrainopsError
from trainops.progress import Progress
from trainops.runs import serving
from trainops.target import Target


def preflight(target: Target, offline: bool = False, has_image: bool = False) -> list[Finding]:
    job, environment, settings = target.job, target.environment, target.environment.settings
    findings = [*check_job(job), *check_pairing(job, environment)]
    findings += [] if has_image else check_carried(job, environment)
    if settings.trainops_runner == "kubernetes":
        findings += [] if has_image else check_image(job, Cluster(environment), offline)
    elif not offline and Pool(environment).is_this_machine:
        findings += check_machine(job)
    if not (offline or settings.trainops_maxcompute_cluster_only):
        findings += _check_tables(target)
    if not offline and environment.store and (job.store_inputs or settings.trainops_store):
        from trainops.checks.store import check_store

        is_here = settings.trainops_runner == "hosts" and Pool(environment).is_this_machine
        findings += check_store(job, environment, is_here)
    return list(dict.fromkeys(findings))


def is_plain_process(job: Job, environment: Environment) -> bool:
    """On the hosts runner: whether it takes no other host, no container and no card."""
    pool, settings = Pool(environment), environment.settings
    has_cards = pool.npu or Path("/dev/davinci_manager").exists()
    takes_cards = has_cards and any(job.resources(role).npu for role in job.replicas)
    is_elsewhere = settings.trainops_work_dir or not pool.is_this_machine
    return not (is_elsewhere or settings.trainops_docker or takes_cards)


def check_cluster(target: Target) -> list[Finding]:
    """What deploy checks once the cluster or the hosts are there."""
    cluster = Cluster(target.environment)
    if cluster.settings.trainops_runner != "kubernetes":
        return [] if is_plain_process(target.job, target.environment) else _check_hosts(target)
    from trainops.remote.kubectl import Kubectl
    from trainops.runners.kubernetes.checks import check_all

    try:
        with Kubectl(cluster) as kubectl:
            return check_all(kubectl, target.job)[1]
    except TrainopsError as error:
        # A cluster of our own may be yet to be made.
        return [
            f if cluster.is_existing else replace(f, severity="warning") for f in error.findings
        ]


def _check_hosts(target: Target) -> list[Finding]:
    from trainops.runners.ssh import allocation
    from trainops.runners.ssh.runner import SshRunner

    with SshRunner(target.environment) as runner:
        choose = partial(allocation.place, runner, target.job, progress=Progress())
        return allocation.seat(runner, choose, None, None)[1]


def _check_tables(target: Target) -> list[Finding]:
    if not (target.job.reads_tables and target.environment.maxcompute):
        return []
    try:
        with serving.running(target.environment) as environment:
            from trainops.checks.tables import check_tables

            assert environment.maxcompute is not None
            return check_tables(target.job, environment.maxcompute)
    except InputError as error:
        return list(error.findings)
