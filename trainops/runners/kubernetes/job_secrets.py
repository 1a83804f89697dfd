"""A job's `secrets`, in a Secret of the launch's own. The stored manifests only name it.

The Role may not delete a Secret. So it is blanked when the run has ended, and it belongs to the
plan's ConfigMap, with which Kubernetes removes it.
"""

import base64
import copy
import os
from collections.abc import Iterable, Mapping
from typing import Any

from trainops.remote.kubectl import OURS, Kubectl
from trainops.runs.record import Record

Object = dict[str, Any]
MERGE = {"Content-Type": "application/merge-patch+json"}


def secret_name(run_id: str, launch: int) -> str:
    return f"{run_id}-secrets-{launch}"


def with_variables(pod: Object, secret: str, names: Iterable[str]) -> Object:
    """Return the pod with these keys of the Secret as variables of its job's container."""
    pod = copy.deepcopy(pod)
    own = {n: {"name": n, "valueFrom": {"secretKeyRef": {"name": secret, "key": n}}} for n in names}
    for container in pod["spec"]["containers"]:
        if own and container["name"] == "tensorflow":
            others = [each for each in container.get("env", ()) if each["name"] not in own]
            container["env"] = [*others, *own.values()]
    return pod


def create(kubectl: Kubectl, record: Record, values: Mapping[str, str]) -> None:
    data = {name: base64.b64encode(os.fsencode(text)).decode() for name, text in values.items()}
    metadata = {"name": secret_name(record.id, record.launch), "labels": OURS}
    kubectl.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})


def give_to(kubectl: Kubectl, record: Record, config_map: str) -> None:
    if owner := kubectl.get("configmap", config_map):
        reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": config_map}
        owners = [reference | {"uid": owner["metadata"]["uid"]}]
        patch = {"metadata": {"ownerReferences": owners}}
        kubectl.checked("patch", kubectl.request("PATCH", _path(kubectl, record), patch, MERGE))


def blank(kubectl: Kubectl, record: Record) -> None:
    """Its keys stay, since a pod that replaces the lead may yet have to announce the verdict."""
    if record.secrets:
        patch = {"data": dict.fromkeys(record.secrets, "")}
        kubectl.request("PATCH", _path(kubectl, record), patch, MERGE)  # It may be gone already.


def _path(kubectl: Kubectl, record: Record) -> str:
    return kubectl.path("secrets", secret_name(record.id, record.launch))
