"""Warnings for what a TFJob needs and the cluster lacks: the API server accepts it all the same.

They are not errors, since a claim or a node may yet come. What the user may not read is skipped.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from trainops.config.schema import texts
from trainops.errors import Finding
from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes.tfjob.file import REPLICAS, TFJobFile

# The end of a field's path in a pod's template, and the kind of object that it names.
REFERENCES = {
    ("persistentVolumeClaim", "claimName"): "PersistentVolumeClaim",
    ("secret", "secretName"): "Secret",
    ("secretRef", "name"): "Secret",
    ("secretKeyRef", "name"): "Secret",
    ("configMap", "name"): "ConfigMap",
    ("configMapRef", "name"): "ConfigMap",
    ("configMapKeyRef", "name"): "ConfigMap",
}
OPERATOR = re.compile(r"(training|tf|tf-?job)-operator")


def check_needs(file: TFJobFile, kubectl: Kubectl) -> Iterator[Finding]:
    for check in (_missing_objects, _missing_accelerators, _missing_operator):
        with suppress(KubectlError):
            yield from (replace(finding, severity="warning") for finding in check(file, kubectl))


def _missing_objects(file: TFJobFile, kubectl: Kubectl) -> Iterator[Finding]:
    """Claims, Secrets and ConfigMaps that are neither in the namespace nor in the file."""
    seen = {
        (str(other.data.get("kind")), name)
        for other in file.companions
        for keys, name in texts(other.data)
        if keys == ("metadata", "name")
    }
    for keys, name in texts(file.at(REPLICAS), REPLICAS):
        kind = REFERENCES.get((str(keys[-2]), str(keys[-1])))
        is_optional = str(file.at((*keys[:-1], "optional"))).lower() == "true"
        if kind is None or is_optional or (kind, name) in seen or name.startswith("-"):
            continue
        seen.add((kind, name))
        if not kubectl.run("get", kind, name, "--ignore-not-found", "--output=name").strip():
            problem = f"the namespace has no {kind} {name}, so the pods would not start"
            yield Finding(file.document.where(keys), problem, "Create it, or correct the name.")


def _missing_accelerators(file: TFJobFile, kubectl: Kubectl) -> Iterator[Finding]:
    """Resources such as nvidia.com/gpu, of which no node has as many as one container asks for."""
    asked = {
        (str(keys[-1]), int(amount)): keys
        for keys, amount in texts(file.at(REPLICAS), REPLICAS)
        if keys[-3:-1] == ("resources", "limits") and "/" in str(keys[-1]) and amount.isdecimal()
    }
    nodes = kubectl.items("nodes") if asked else []
    for (resource, amount), keys in asked.items():
        offered = (node["status"].get("allocatable", {}).get(resource, "0") for node in nodes)
        # An amount with a unit, such as 1k, is plenty.
        if amount and all(count.isdecimal() and int(count) < amount for count in offered):
            problem = f"no node has {amount} of {resource}, so the pods would not start"
            remedy = "Ask for fewer, or install the device plugin on the nodes that have them."
            yield Finding(file.document.where(keys), problem, remedy)


def _missing_operator(file: TFJobFile, kubectl: Kubectl) -> Iterator[Finding]:
    names = "--output=jsonpath={.items[*].metadata.name} {.items[*].spec.containers[*].image}"
    running = "--field-selector=status.phase=Running"
    if not OPERATOR.search(kubectl.run("get", "pods", "--all-namespaces", running, names)):
        problem = "no pod of the training operator is running, and only it starts a TFJob"
        remedy = "Unless your provider runs it outside the cluster, install it."
        yield Finding(file.document.where(("kind",)), problem, remedy)
