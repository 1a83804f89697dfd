"""What a pod needs beside its limits to get the cards that it asks for, and no others."""

from typing import Any

from trainops.accelerators import NVIDIA, container_variables
from trainops.accelerators.api import Policy
from trainops.config.cluster import Cluster
from trainops.config.environment import Environment
from trainops.config.job import Job


def card_patch(environment: Environment, job: Job, role: str) -> dict[str, Any]:
    """Return a patch for the role's pod. An image may ask the runtime for all cards."""
    spec: dict[str, Any] = {}
    if variables := container_variables(job, role, Policy.of(job, environment)):
        env = [{"name": name, "value": value} for name, value in variables.items()]
        spec["containers"] = [{"name": "tensorflow", "env": env}]
    if NVIDIA.asked(job, role) and (name := Cluster(environment).gpu_runtime_class):
        spec["runtimeClassName"] = name
    return {"spec": spec}
