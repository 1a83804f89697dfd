"""Why a pod is not running, in the cluster's words and with the next step."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trainops.runners.kubernetes import events, refusals
from trainops.runners.kubernetes.manifests import INDEX_LABELS, ROLE_LABEL, Object
from trainops_supervisor import giving_way

PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
NEVER_PULLS = re.compile(r"(?i)not found|manifest unknown|denied|unauthorized|invalid|40[13]|x509")
NEVER_MOUNTS = re.compile(rf"{events.MISSING.pattern}|references non-existent (secret|config) key")
ROOM_IS_COMING = re.compile(
    # A node that is restarting comes back, and a claim may be about to be bound.
    "not-ready|unreachable|unbound"
    # Volcano says these while a gang's pods are still being made, or wait in its queue.
    "|pod group is not ready|can possibly be assigned"
)
BUSY = re.compile(
    "Insufficient|Too many pods|unschedulable|free ports|anti-affinity|-pressure"
    # From 1.34 the scheduler does not name a taint, which may be that of a node that restarts.
    r"|untolerated taint\(s\)"
)
VARYING = re.compile(r'\(combined from similar events\): | "[0-9a-f]{64}"')
"""What differs from one try to the next, and would make each a new problem."""
SANDBOX_SECONDS = {False: 120, True: 600}
"""How long a node's network may take to start, without and with a queue or an autoscaler."""
SANDBOX_REMEDY = (
    "A new node gets over this within two minutes. Otherwise check that node's network plugin "
    "(CNI), its programs in /opt/cni/bin, and that it can pull the pause image."
)
SCHEDULER_SECONDS = 30
SCHEDULER_REMEDY = (
    "Check the scheduler's name, and that it is running. Volcano also ignores a pod whose queue "
    "does not exist."
)
# Ours, Kubeflow's operator's, and those of Arena's and of older operators.
ROLE_TAGS = (ROLE_LABEL, "training.kubeflow.org/replica-type", "tf-replica-type", "replica-type")
INDEX_TAGS = (*INDEX_LABELS.values(), "tf-replica-index", "replica-index")
NO_STORAGE = "mount_failed: "
"""How a supervisor's termination message starts when its node lacks the shared storage."""


@dataclass(frozen=True)
class PodProblem:
    code: str
    source: str
    reason: str
    is_fatal: bool
    """True if waiting will not fix it."""
    remedy: str | None = None
    """The next step, where it is not the usual one for the code."""
    is_busy: bool = False
    """True if other pods or a drain are in the way, so that the run could go on later."""


def replica_of(pod: Object) -> str:
    metadata = pod["metadata"]
    tags = metadata.get("annotations", {}) | metadata.get("labels", {})
    role = next((tags[key] for key in ROLE_TAGS if key in tags), None)
    index = next((tags[key] for key in INDEX_TAGS if key in tags), None)
    return f"{role}-{index}" if role and index else str(metadata["name"])


def is_active(pod: Object) -> bool:
    return pod["status"]["phase"] not in ("Succeeded", "Failed")


def is_ready(item: Object) -> bool:
    """Whether a node, or a pod, has that condition."""
    conditions = item.get("status", {}).get("conditions") or []
    return any((each["type"], each["status"]) == ("Ready", "True") for each in conditions)


def stuck(pods: list[Object], found: list[Object], may_wait: bool) -> Iterator[PodProblem]:
    """Yield why pods are pending, or were not made, given the events that were `found`.

    `may_wait` says that a queue or an autoscaler may make room.
    """
    for pod in pods:
        if pod["status"]["phase"] == "Pending" and not pod["metadata"].get("deletionTimestamp"):
            yield from _waiting_containers(pod)
            yield from _unscheduled(pod, events.about(pod, found), may_wait)
            yield from _held_on_node(pod, events.holding_up(pod, found), may_wait)
    for event in found:
        said = event.get("message", "")
        if event["reason"] in events.NOT_CREATED and "already exists" not in said:
            source, is_fatal = event["involvedObject"]["name"], refusals.is_lasting(said, may_wait)
            reason = f"no pod can be made: {refusals.cause(said)}"
            is_busy = "exceeded quota" in said and not refusals.is_lasting(said, may_wait=True)
            yield PodProblem("refused", source, reason, is_fatal, refusals.remedy(said), is_busy)


def is_cut_off(pod: Object) -> bool:
    """Of a node that falls silent, the cluster marks each pod as not ready, but no container."""
    conditions = {(c["type"], c["status"]) for c in pod["status"].get("conditions", [])}
    is_marked = {("ContainersReady", "True"), ("Ready", "False")} <= conditions
    return is_marked and is_active(pod) and not pod["spec"].get("readinessGates")


def is_silent(node: Object) -> bool:
    conditions = node.get("status", {}).get("conditions") or []
    return any((each["type"], each["status"]) == ("Ready", "Unknown") for each in conditions)


def node_down(pod: Object) -> PodProblem:
    name, node = replica_of(pod), pod["spec"].get("nodeName")
    return PodProblem("node_down", name, f"{name} is on {node}, which is down", False)


def _waiting_containers(pod: Object) -> Iterator[PodProblem]:
    name = replica_of(pod)
    for status in _containers(pod):
        waiting = status["state"].get("waiting", {})
        reason, said = waiting.get("reason"), waiting.get("message", "")
        if reason in PULL_FAILURES:
            # The digest itself may hold 401 or 403.
            is_fatal = NEVER_PULLS.search(re.sub(r"[0-9a-f]{64}", "", said)) is not None
            yield PodProblem("image_pull", name, f"{name} cannot pull its image: {said}", is_fatal)
        elif reason == "CreateContainerConfigError":
            yield _cannot_start(name, said, is_fatal="not found" in said)


def _unscheduled(pod: Object, own: list[Object], may_wait: bool) -> Iterator[PodProblem]:
    name, spec, status = replica_of(pod), pod["spec"], pod["status"]
    condition = {c["type"]: c for c in status.get("conditions", [])}.get("PodScheduled", {})
    said = condition.get("message", "").partition(" preemption:")[0]
    if condition.get("reason") == "SchedulingGated":
        yield PodProblem("queued", name, f"{name} is held back: {said}", False)
    elif condition.get("status") == "False":
        is_scaling = any(event["reason"] == "TriggeredScaleUp" for event in own)
        is_coming = is_scaling or status.get("nominatedNodeName") or ROOM_IS_COMING.search(said)
        reason = f"{name} has no node to run on: {said}"
        is_busy = BUSY.search(said) is not None
        yield PodProblem("no_room", name, reason, not (may_wait or is_coming), is_busy=is_busy)
    elif "schedulerName" in spec and "nodeName" not in spec and events.age(pod) > SCHEDULER_SECONDS:
        reason = f"no scheduler named {spec['schedulerName']} has looked at {name}"
        yield PodProblem("queued", name, reason, False, SCHEDULER_REMEDY)


def _held_on_node(pod: Object, held: list[Object], may_wait: bool) -> Iterator[PodProblem]:
    name = replica_of(pod)
    if held and held[-1]["reason"] in events.NO_SANDBOX:
        said = VARYING.sub("", held[-1]["message"])
        lacks_address = re.search("no IP addresses|assign an IP", said)  # Other pods free them.
        is_fatal = events.duration(held) >= SANDBOX_SECONDS[may_wait] and not lacks_address
        reason = f"{name} has no sandbox on node {pod['spec'].get('nodeName')}: {said}"
        yield PodProblem("refused", name, reason, is_fatal, SANDBOX_REMEDY)
        return
    # A Secret that is missing from a volume shows nowhere else.
    for said in (event.get("message", "") for event in reversed(held)):
        if "timed out waiting" not in said:
            yield _cannot_start(name, said, is_fatal=NEVER_MOUNTS.search(said) is not None)


def ended(pods: list[Object]) -> Iterator[PodProblem]:
    """Yield why each failed pod ended, newest first.

    A pod that found no shared storage comes before all others, since they end because of it.
    """
    newest_first = sorted(pods, key=lambda p: p["metadata"]["creationTimestamp"], reverse=True)
    yield from sorted(_endings(newest_first), key=lambda problem: problem.code != "mount_failed")


def _endings(pods: list[Object]) -> Iterator[PodProblem]:
    for pod in pods:
        name, status = replica_of(pod), pod["status"]
        disruptions = [c for c in status.get("conditions", []) if c["type"] == "DisruptionTarget"]
        if disruptions or status.get("reason") == "Evicted":
            said = (disruptions or [status])[0].get("message", "")
            yield PodProblem("evicted", name, f"{name} was evicted: {said}", True)
            continue
        if status.get("reason") == "UnexpectedAdmissionError":  # As from a device plugin.
            said = f"{name} was refused by its node: {status.get('message', '')}"
            yield PodProblem("refused", name, said, True)
            continue
        asked = {c.get("name"): c.get("resources", {}) for c in pod["spec"]["containers"]}
        for container in _containers(pod):
            end = container["state"].get("terminated", {})
            # The exit code can be 1 here, so the reason is what counts.
            if end.get("reason") == "OOMKilled":
                limit = asked.get(container.get("name"), {}).get("limits", {}).get("memory")
                size = f"limit {limit}" if limit else "its node's, since it has no limit"
                yield PodProblem("out_of_memory", name, f"{name} ran out of memory ({size})", True)
            elif end.get("message", "").startswith(NO_STORAGE):
                cause = end["message"].removeprefix(NO_STORAGE).strip()
                said = f"{name} cannot start on node {pod['spec'].get('nodeName')}: {cause}"
                yield PodProblem("mount_failed", name, said, True)
            elif end.get("exitCode") not in (None, 0, giving_way.EXIT_STATUS):
                said = f"{name} exited with status {end['exitCode']} {end.get('message', '')}"
                yield PodProblem("replica_failed", name, said.strip(), True)


def _containers(pod: Object) -> list[Object]:
    status = pod["status"]
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def _cannot_start(name: str, said: str, is_fatal: bool) -> PodProblem:
    code = "missing_secret" if "secret" in said.lower() else "mount_failed"
    return PodProblem(code, name, f"{name} cannot start: {said}", is_fatal)
