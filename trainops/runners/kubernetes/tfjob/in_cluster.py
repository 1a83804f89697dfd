"""What the cluster says of a TFJob before it is applied."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from trainops.errors import Finding
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes.tfjob.file import API_VERSION, NAME, TFJobFile
from trainops.runners.kubernetes.tfjob.needs import check_needs
from trainops.runners.kubernetes.tfjob.rules import check_name, check_namespaces
from trainops.runners.kubernetes.workloads import endings

RESOURCE = "tfjobs.kubeflow.org"
FIELD = r"[a-z]\w*(?:\.[\w-]+|\[\d+\])*"


def check_in_cluster(file: TFJobFile, kubectl: Kubectl) -> Iterator[Finding]:
    if not _is_installed(kubectl):
        remedy = (
            "Install the training operator (trainops_addon_manifests), or write a job.yml: "
            "`invoke deploy` needs no operator."
        )
        yield file.finding(("kind",), "TFJob is not installed in this cluster", remedy)
        return
    namespace = kubectl.cluster.settings.trainops_namespace
    if [*check_name(file), *check_namespaces(file, namespace)]:
        return  # These are reported already, and kubectl would only repeat them.
    yield from check_needs(file, kubectl)
    if earlier := kubectl.get(RESOURCE, file.name):
        yield _name_is_taken(file, earlier)
    tried = kubectl.attempt(
        "apply", "--dry-run=server", "--validate=strict", "--filename=-", stdin=file.text
    )
    if tried.returncode != 0:
        yield from refusals(file, kubectl.cluster.environment.hide(tried.stderr))


def refusals(file: TFJobFile, stderr: str) -> Iterator[Finding]:
    """What kubectl said, each field at its line."""
    # A failed patch is printed whole before the cause, with any secret that it holds.
    said = stderr.rpartition('"STDIN": ')[2].strip()
    unknown = re.findall(r'unknown field "([^"]+)"', said)
    fields = [(path, "is not a field") for path in unknown]
    fields += re.findall(rf"(?m)(?:^\* |is invalid: )({FIELD}): (?:.+ in body )?(.+)", said)
    if not fields or (file.companions and "TFJob" not in said):
        problem = f"the cluster refuses it: {said.splitlines()[-1] if said else 'no reason given'}"
        yield Finding(file.document.name, problem, "Fix that and run the command again.")
        return
    for path, problem in fields:
        keys = tuple(int(key) if key.isdigit() else key for key in re.findall(r"[^.\[\]]+", path))
        remedy = "Check its spelling, type and indentation against `kubectl explain tfjob`."
        yield file.finding(keys, problem, remedy)


def _is_installed(kubectl: Kubectl) -> bool:
    """Discovery needs no rights beyond the namespace, as reading the definition would."""
    kubectl.run("get", "--raw", "/version", "--request-timeout=15s")  # Absent, or only away?
    return kubectl.serves(API_VERSION, "tfjobs")


def _name_is_taken(file: TFJobFile, earlier: dict[str, Any]) -> Finding:
    namespace = earlier["metadata"]["namespace"]
    remedy = (
        "To train anew, rename it, or first run "
        f"`kubectl delete tfjob {file.name} --namespace {namespace} --cascade=foreground`."
    )
    if earlier["metadata"].get("deletionTimestamp"):
        return file.finding(NAME, "is that of a TFJob that is being deleted", "Wait, or rename it.")
    if endings(earlier):
        problem = "is that of a TFJob that has already finished, and applying again reruns nothing"
        return file.finding(NAME, problem, remedy)
    problem = "is that of a TFJob that is still going. It is followed, and its pods stay the same"
    return replace(file.finding(NAME, problem, remedy), severity="warning")
