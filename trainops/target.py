"""A job in an environment: what a command acts on."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.frameworks import make_plan
from trainops.images import code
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
        """Return the job's plan, with what the environment adds on every runner."""
        plan, settings = make_plan(self.job, layout), self.environment.settings
        place = self.store_uri(layout.run_id)
        return replace(
            plan,
            log_bytes=settings.trainops_log_limit // len(plan.replicas),
            upload=Upload(place, settings.trainops_store_interval) if place else None,
        )

    def with_run_settings(self, plan: Plan, run_id: str) -> Plan:
        """Add what a real run's supervisors need: the grace time, and names for the webhook."""
        about = {"id": run_id, "job": self.job.name, "env": self.environment.name}
        return replace(plan, grace_seconds=self.environment.settings.trainops_grace, about=about)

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
