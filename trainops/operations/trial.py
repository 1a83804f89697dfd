"""What a smoke trial and pack's test share: a job made small, and a verdict on how it went."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from trainops.config.job import Job
from trainops.config.jobfile import Replicas, Resources, ResourcesByRole
from trainops.target import Target


def changed(job: Job, **keys: object) -> Job:
    """With other values, already typed, for these keys of job.yml."""
    return replace(job, spec=job.spec.model_copy(update=keys))


def with_settings(target: Target, **settings: object) -> Target:
    environment = target.environment
    updated = environment.settings.model_copy(update=settings)
    return replace(target, environment=replace(environment, settings=updated))


def scaled_down(job: Job, roles: Sequence[str], gpus: int = 0) -> Job:
    """One replica of each of these roles, with no NPU and no second try."""
    cards = {"gpu": gpus, "npu": 0}
    sizes: dict[str, Resources] = {r: job.resources(r).model_copy(update=cards) for r in roles}
    return changed(
        job,
        replicas=Replicas().model_copy(update=dict.fromkeys(roles, 1)),
        resources=ResourcesByRole().model_copy(update=sizes),
        retries=0,
    )


def not_finite(metrics: Mapping[str, float | None]) -> str | None:
    """Why these metrics are a failure, if they are. Records hold a NaN as None."""
    name = next((name for name, value in metrics.items() if value is None), None)
    return name and f"its {name} is NaN or infinite"


def with_last_lines(reason: str, lines: Sequence[str]) -> str:
    return "\n    ".join([reason, *lines])
