"""Tells shared storage from the empty folder that a node has when its NAS is not mounted.

A replica looks for its run's token. The storage pod writes that token, so it needs another test:
whether its volume is only a folder of the node's disk. That is right for some clusters of one
node, so a ConfigMap notes that a claim has been seen to be more.
"""

import copy

from trainops.remote.kubectl import OURS, Kubectl
from trainops.runners.kubernetes.manifests import Object


def remember_mounted(kubectl: Kubectl) -> None:
    """It fails, harmlessly, if the note is there already or a quota has no room for it."""
    metadata = {"name": _note(kubectl), "labels": OURS}
    kubectl.create({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})


def must_be_mounted(kubectl: Kubectl) -> bool:
    cluster, settings = kubectl.cluster, kubectl.cluster.settings
    is_our_volume = not (cluster.is_existing or settings.trainops_storage_class)
    if is_our_volume and ":" in settings.trainops_storage_source:
        return True
    return kubectl.get("configmap", _note(kubectl)) is not None


def remedy(kubectl: Kubectl) -> str:
    return (
        "Mount it there: `invoke bootstrap` does so on your own nodes. If the claim is now meant "
        f"to be a node's own disk, delete the ConfigMap {_note(kubectl)}."
    )


def avoiding(pod: Object, nodes: list[str]) -> Object:
    """Return the pod, kept off these nodes as well as those that it already avoids."""
    pod = copy.deepcopy(pod)  # Parts of it are the inventory's own.
    if nodes:
        required = "requiredDuringSchedulingIgnoredDuringExecution"
        affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
        terms = affinity.setdefault(required, {}).setdefault("nodeSelectorTerms", [{}])
        fields = [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in nodes]
        affinity[required]["nodeSelectorTerms"] = [
            term | {"matchFields": term.get("matchFields", []) + fields} for term in terms
        ]
    return pod


def _note(kubectl: Kubectl) -> str:
    return f"trainops-storage.{kubectl.cluster.settings.trainops_storage_claim}"
