"""The checks of a job and its inputs that every runner makes before anything is built."""

from trainops.checks.files import check_job, check_pairing
from trainops.checks.machine import check_machine
from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import Finding, InputError
from trainops.runs import serving


def preflight(job: Job, environment: Environment, offline: bool, is_here: bool) -> list[Finding]:
    """`is_here` says that the job will run on this machine."""
    findings, settings = [*check_job(job), *check_pairing(job, environment)], environment.settings
    if offline:
        return findings
    if is_here:
        findings += check_machine(job)
    if job.reads_tables and not settings.trainops_maxcompute_cluster_only:
        findings += _check_tables(job, environment)
    if environment.store and (job.store_inputs or settings.trainops_store):
        from trainops.checks.store import check_store

        findings += check_store(job, environment, is_here)
    return findings


def _check_tables(job: Job, environment: Environment) -> list[Finding]:
    if not environment.maxcompute:
        return []
    try:
        with serving.running(environment) as served:
            from trainops.checks.tables import check_tables

            assert served.maxcompute is not None
            return check_tables(job, served.maxcompute)
    except InputError as error:
        return list(error.findings)
