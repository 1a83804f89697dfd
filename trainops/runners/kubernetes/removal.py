"""Deletes an ended run's objects in the cluster, but never its record or its folder."""

import time

from trainops.errors import StageError
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import diagnosis, job_secrets
from trainops.runners.kubernetes.manifests import (
    LAUNCH_LABEL,
    PULL_LABEL,
    RUN_LABEL,
    Object,
    has_operator,
)
from trainops.runners.kubernetes.storage_pod import STORAGE_POD_LABEL
from trainops.runs.reasons import REMEDIES
from trainops.runs.record import Record

KINDS = {"jobs": "jobs,services,configmaps", "tfjob": "tfjobs,configmaps"}
SECONDS = 120


def remove(kubectl: Kubectl, record: Record, with_dead_nodes: bool = False) -> list[Object]:
    """Wait for its pods to go, by default not for those on dead nodes. Return those left."""
    # The operator's definition may have been removed since, and its objects with it.
    kinds = KINDS["tfjob" if record.form == "tfjob" and has_operator(kubectl) else "jobs"]
    if record.form == "jobs" and kubectl.cluster.settings.trainops_scheduler == "volcano":
        kinds += ",podgroups.scheduling.volcano.sh"
    kubectl.run("delete", f"{kinds},pods", _selector(record), "--wait=false")
    job_secrets.blank(kubectl, record)  # It has no owner if its deploy was killed.
    deadline = time.monotonic() + SECONDS
    while pods := kubectl.items("pods", _selector(record)):
        cannot_go = not with_dead_nodes and all(map(diagnosis.is_cut_off, pods))
        if cannot_go or time.monotonic() > deadline:
            break
        time.sleep(0.25)
    return pods


def require_ended(kubectl: Kubectl, record: Record) -> None:
    """Before a resume, remove any pod that still trains, as on a node that was away."""
    if any(map(diagnosis.is_active, kubectl.items("pods", _selector(record)))):
        for pod in filter(diagnosis.is_active, remove(kubectl, record, with_dead_nodes=True)):
            node = pod["spec"].get("nodeName")
            problem = f"{diagnosis.replica_of(pod)} may still be training on {node}"
            raise StageError.at(record.id, problem, REMEDIES["node_down"])


def remove_leftovers(kubectl: Kubectl) -> None:
    """Commands that were killed leave their small pods."""
    ended = "--field-selector=status.phase!=Running,status.phase!=Pending"
    for label in (STORAGE_POD_LABEL, PULL_LABEL):
        kubectl.run("delete", "pods", f"--selector={label}", ended)


def _selector(record: Record) -> str:
    """It leaves out any later launch, which another command may have started."""
    launches = ",".join(map(str, range(1, record.launch + 1)))
    return f"--selector={RUN_LABEL}={record.id},{LAUNCH_LABEL} in ({launches})"
