"""What a command is aimed at: `--env`, `--job`, `--set` and `--param`, read and typed."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from trainops.config.environment import Environment, open_environment
from trainops.config.job import Job, load_job
from trainops.config.settings import PREFIX
from trainops.errors import Finding, InputError
from trainops.frameworks import make_plan
from trainops.images import code
from trainops.paths import locate
from trainops.plan import Layout, Plan, Upload
from trainops.runs.record import Request
from trainops_store import address


@dataclass(frozen=True)
class Target:
    environment: Environment
    job: Job
    sets: Sequence[str] = ()
    params: Sequence[str] = ()

    def store_uri(self, run_id: str) -> str | None:
        top = self.environment.settings.trainops_store
        return str(address.parse(top).join(f"runs/{run_id}")) if top else None

    def plan(self, layout: Layout) -> Plan:
        """The job's plan, with what the environment adds on every runner."""
        plan, settings = make_plan(self.job, layout), self.environment.settings
        place = self.store_uri(layout.run_id)
        return replace(
            plan,
            log_bytes=settings.trainops_log_limit // len(plan.replicas),
            upload=Upload(place, settings.trainops_store_interval) if place else None,
        )

    def request(self, image: str | None = None) -> Request:
        job, account = self.job, self.environment.maxcompute
        identity = [
            job.name,
            code.digest(job.folder, code.code_files(job)),
            job.spec.model_dump(mode="json"),
            {name: str(path) for name, path in job.local_inputs.items()},
            account and account.endpoint,
            *([image] if image else []),
        ]
        return Request(
            job_home=str(job.home),
            job_file=job.file.name,
            sets=list(self.sets),
            params=list(self.params),
            inputs={name: item.source for name, item in job.inputs.items()},
            fingerprint=hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest(),
        )


def target_in(
    environment: Environment, sets: Sequence[str] = (), params: Sequence[str] = ()
) -> Target:
    """The default job of an environment that is already open."""
    path = locate(environment.settings.trainops_job, "jobs", "job", "trainops_job")
    return Target(environment, load_job(path, sets, params), sets, params)


def open_target(
    env: str,
    job: str | None,
    sets: Sequence[str] = (),
    params: Sequence[str] = (),
    job_home: Path | None = None,
) -> Target:
    """Mistakes in the environment and in the job are raised together."""
    findings: list[Finding] = []
    try:
        environment = open_environment(env, sets)
        job = job or environment.settings.trainops_job
        if not job:
            raise InputError.at("--job", "no job is named", "Pass --job, or set trainops_job.")
    except InputError as error:
        findings += error.findings
    try:
        if job:
            job_sets = [item for item in sets if not item.startswith(PREFIX)]
            loaded = load_job(locate(job, "jobs", "job", "--job"), job_sets, params, job_home)
    except InputError as error:
        findings += error.findings
    if findings:
        raise InputError(*findings)
    return Target(environment, loaded, sets, params)
