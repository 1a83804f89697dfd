"""The checks of a job and its inputs that every runner makes before anything is built."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

from trainops.checks.files import check_job, check_pairing
from trainops.checks.secrets import check_named_secrets
from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import Finding, InputError
from trainops.runs import services


def preflight(job: Job, environment: Environment, offline: bool, is_here: bool) -> list[Finding]:
    """Check the job and its inputs. `is_here` says that it will run on this machine."""
    findings, settings = [*check_job(job), *check_pairing(job, environment)], environment.settings
    findings += check_named_secrets(job, environment)
    if offline:
        return findings
    if is_here:
        findings += _check_machine(job)
    with ThreadPoolExecutor() as pool:
        of_store = pool.submit(_check_store, job, environment, is_here)
        if job.reads_tables and not settings.trainops_maxcompute_cluster_only:
            findings += _check_tables(job, environment)
        return findings + of_store.result()


def _check_store(job: Job, environment: Environment, is_here: bool) -> list[Finding]:
    if not (environment.store and (job.store_inputs or environment.settings.trainops_store)):
        return []
    from trainops.checks.store import check_store

    return list(check_store(job, environment, is_here))


def _check_tables(job: Job, environment: Environment) -> list[Finding]:
    if not environment.maxcompute:
        return []
    try:
        with services.running(environment) as served:
            from trainops.checks.tables import check_tables

            assert served.maxcompute is not None
            return check_tables(job, served.maxcompute)
    except InputError as error:
        return list(error.findings)


def _check_machine(job: Job) -> Iterator[Finding]:
    if sys.platform != "linux":
        yield Finding("this machine", "jobs run only on Linux", "Choose another --env.")
    wanted = sum(job.resources(role).memory or 0 for role, _ in job.slots())
    present = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if wanted > present:
        yield Finding(
            job.where("resources", "memory"),
            f"the replicas ask for {wanted / 2**30:.1f} GiB, and this machine has "
            f"{present / 2**30:.1f} GiB",
            "Use fewer replicas here, as in --set replicas.worker=0.",
            "warning",
        )
