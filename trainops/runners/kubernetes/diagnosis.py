"""Why a pod is not running, in the cluster's words and with the next step."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trainops.runners.kubernetes.manifests import INDEX_LABELS, ROLE_LABEL, Object

PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
NEVER_PULLS = re.compile(r"(?i)not found|manifest unknown|denied|unauthorized|invalid|40[13]|x509")
NO_STORAGE = "mount_failed: "
"""How a supervisor's termination message starts when its node lacks the shared storage."""


@dataclass(frozen=True)
class PodProblem:
    code: str
    source: str
    reason: str
    is_fatal: bool
    """True if waiting will not fix it."""


def replica_of(pod: Object) -> str:
    metadata = pod["metadata"]
    tags = metadata.get("annotations", {}) | metadata.get("labels", {})
    role = tags.get(ROLE_LABEL) or tags.get("training.kubeflow.org/replica-type")
    index = next((tags[key] for key in INDEX_LABELS.values() if key in tags), None)
    return f"{role}-{index}" if role and index else str(metadata["name"])


def is_active(pod: Object) -> bool:
    return pod["status"]["phase"] not in ("Succeeded", "Failed")


def stuck(pods: list[Object], events: list[Object], may_wait: bool) -> Iterator[PodProblem]:
    """Yield why pods are pending. `may_wait` says that a queue or an autoscaler may make room."""
    pending = {p["metadata"]["uid"]: p for p in pods if p["status"]["phase"] == "Pending"}
    for pod in pending.values():
        name = replica_of(pod)
        for status in _containers(pod):
            waiting = status["state"].get("waiting", {})
            reason, said = waiting.get("reason"), waiting.get("message", "")
            if reason in PULL_FAILURES:
                problem = f"{name} cannot pull its image: {said}"
                # The digest itself may hold 401 or 403.
                is_fatal = NEVER_PULLS.search(re.sub(r"[0-9a-f]{64}", "", said)) is not None
                yield PodProblem("image_pull", name, problem, is_fatal)
            elif reason == "CreateContainerConfigError":
                yield _cannot_start(name, said)
        for condition in pod["status"].get("conditions", []):
            if (condition["type"], condition["status"]) == ("PodScheduled", "False"):
                said = condition.get("message", "").partition(" preemption:")[0]
                # A node that is restarting comes back, and a claim may be about to be bound.
                is_fatal = not (may_wait or re.search("not-ready|unreachable|unbound", said))
                yield PodProblem("no_room", name, f"{name} has no node to run on: {said}", is_fatal)
    for event in events:
        said, subject = event.get("message", ""), event["involvedObject"]
        # A Secret that is missing from a volume shows nowhere else.
        if event["reason"] == "FailedMount" and subject.get("uid") in pending:
            if "timed out waiting" not in said:
                yield _cannot_start(replica_of(pending[subject["uid"]]), said)
        elif event["reason"] in ("FailedCreate", "FailedCreatePod"):
            is_fatal = not (may_wait and "quota" in said)
            yield PodProblem("refused", subject["name"], f"no pod can be made: {said}", is_fatal)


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
            elif end.get("exitCode"):
                said = f"{name} exited with status {end['exitCode']} {end.get('message', '')}"
                yield PodProblem("replica_failed", name, said.strip(), True)


def _containers(pod: Object) -> list[Object]:
    status = pod["status"]
    return [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]


def _cannot_start(name: str, said: str) -> PodProblem:
    code = "missing_secret" if "secret" in said.lower() else "mount_failed"
    return PodProblem(code, name, f"{name} cannot start: {said}", is_fatal="not found" in said)
