"""What a smoke trial and pack's test share: a job made small, and a verdict on how it went."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from trainops.config.job import Job
from trainops.config.jobfile import Replicas, Resources, ResourcesByRole


def changed(job: Job, **keys: object) -> Job:
    """Return the job with other values, already typed, for these keys of job.yml."""
    return replace(job, spec=job.spec.model_copy(update=keys))


def scaled_down(job: Job, roles: Sequence[str], gpus: int = 0) -> Job:
    """Return the job with one replica of each of these roles, no NPU and no retry."""
    cards = {"gpu": gpus, "npu": 0}
    sizes: dict[str, Resources] = {r: job.resources(r).model_copy(update=cards) for r in roles}
    return changed(
        job,
        replicas=Replicas().model_copy(update=dict.fromkeys(roles, 1)),
        resources=ResourcesByRole().model_copy(update=sizes),
        retries=0,
    )


def not_finite(metrics: Mapping[str, float | None]) -> str | None:
    """Say which metric is NaN or infinite, if any is. Records hold those as None."""
    name = next((name for name, value in metrics.items() if value is None), None)
    return name and f"its {name} is NaN or infinite"


def with_last_lines(reason: str, lines: Sequence[str]) -> str:
    return "\n    ".join([reason, *lines])
