"""`deploy --dry-run`: the real preflight, and then only a description of the rest."""

from dataclasses import dataclass, replace

from trainops.images.lock import wanted_by
from trainops.operations.deploy import Deployment
from trainops.plan import Plan
from trainops.provision.playbook import Change


@dataclass(frozen=True)
class Preview:
    env: str
    job: str
    python: str
    requirements: list[str]
    inputs: dict[str, str]
    plan: Plan
    changes: list[Change]


def preview(deployment: Deployment) -> Preview:
    job = deployment.job
    deployment.check()
    changes = deployment.changes()
    wanted, plan = wanted_by(job), deployment.rehearse()
    return Preview(
        env=deployment.target.environment.name,
        job=job.name,
        python=wanted.python,
        requirements=wanted.requirements,
        inputs=deployment.request.inputs,
        plan=replace(plan, replicas=[replica.spelled_out() for replica in plan.replicas]),
        changes=changes,
    )
