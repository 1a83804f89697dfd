"""Why Kueue or Volcano is holding a workload. A run that is held is never failed."""

import re
from collections.abc import Iterator
from contextlib import suppress

from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes import events, workloads
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import Object

KUEUE, VOLCANO = "kueue.x-k8s.io", "scheduling.volcano.sh"
QUEUE_LABEL = f"{KUEUE}/queue-name"
NOTICE_SECONDS = 30
"""How long Kueue may take to notice a workload."""
EVENT_SECONDS = 30 * 60
"""How long an event is trusted to be still there."""
INADMISSIBLE = re.compile(
    r"doesn't exist|not found|missing|inactive|is stopped|maximum capacity|unavailable in Cluster"
    r"|doesn't match|untolerated taint"
)
WAIT = "It starts when the queue has room. To give up, stop it."
NEVER = (
    "Waiting will not fix that. Have the cluster's administrator correct the queue, or stop the "
    "run and ask for less or for another queue."
)
UNMANAGED = (
    "Check that Kueue is running, and that it manages this namespace and kind. From 0.19 it "
    "manages TFJobs only if its configuration lists kubeflow.org/tfjob."
)


def why_held(
    kubectl: Kubectl, owners: list[Object], pods: list[Object], found: list[Object]
) -> Iterator[PodProblem]:
    """Yield what the queue says of owners that are not running. `found` are all the events."""
    for owner in filter(workloads.is_suspended, owners):
        if QUEUE_LABEL in owner["metadata"].get("labels", {}):
            yield from _held_by_kueue(kubectl, owner, found)
    templates = (template for owner in owners for template, _ in workloads.templates(owner))
    grouped = [t for t in templates if t["spec"].get("schedulerName") == "volcano"]
    if grouped and not any(pod["spec"].get("nodeName") for pod in pods):
        notes = grouped[0].get("metadata", {}).get("annotations") or {}
        name = notes.get("scheduling.k8s.io/group-name", owners[0]["metadata"]["name"])
        yield from _held_by_volcano(kubectl, name, found)


def _held_by_kueue(kubectl: Kubectl, owner: Object, found: list[Object]) -> Iterator[PodProblem]:
    metadata, age = owner["metadata"], events.age(owner)
    try:
        selector = f"--selector={KUEUE}/job-uid={metadata['uid']}"
        made = kubectl.items(f"workloads.{KUEUE}", selector)
        said = [text for item in made for text in conditions(item, "QuotaReserved", "False")]
        is_unnoticed = not made
    except KubectlError:  # The Role does not cover Workloads, but their events say much the same.
        made = [e for e in events.about(owner, found) if e["reason"] == "CreatedWorkload"]
        names = {event["message"].rpartition("/")[2] for event in made}
        said = [e["message"] for e in _about("Workload", names, found) if e["type"] == "Warning"]
        is_unnoticed = not made and age < EVENT_SECONDS
    if said:
        # One flavor may be too small, and another only busy.
        is_hopeless = INADMISSIBLE.search(said[-1]) and "unused quota" not in said[-1]
        yield _queued(f"Kueue has not admitted it: {said[-1]}", NEVER if is_hopeless else WAIT)
    elif is_unnoticed and age > NOTICE_SECONDS:
        problem = f"Kueue has made no Workload for the suspended {owner['kind']} {metadata['name']}"
        yield _queued(problem, UNMANAGED)


def _held_by_volcano(kubectl: Kubectl, name: str, found: list[Object]) -> Iterator[PodProblem]:
    with suppress(KubectlError):
        group = kubectl.get(f"podgroups.{VOLCANO}", name) or {}
        said = conditions(group, "Unschedulable", "True")
        if group.get("status", {}).get("phase") == "Pending":
            # Why its queue does not take it is only in an event, of the type Normal.
            normal = (e for e in _about("PodGroup", {name}, found) if e["type"] == "Normal")
            said += [event["message"] for event in normal if event["reason"] == "Unschedulable"]
        if said:
            remedy = f"{WAIT} If it asks for more than the queue's capability, it never starts."
            yield _queued(f"Volcano has not admitted it: {said[-1]}", remedy)


def conditions(item: Object, kind: str, status: str) -> list[str]:
    conditions = item.get("status", {}).get("conditions") or []
    return [c.get("message", "") for c in conditions if (c["type"], c["status"]) == (kind, status)]


def _about(kind: str, names: set[str], found: list[Object]) -> list[Object]:
    subjects = ((event["involvedObject"], event) for event in found)
    own = (e for each, e in subjects if each.get("kind") == kind and each.get("name") in names)
    return sorted(own, key=events.last_seen)


def _queued(reason: str, remedy: str) -> PodProblem:
    return PodProblem("queued", "supervisor", reason, False, remedy)
