"""What the API server says of one launch of a run."""

import time
from dataclasses import dataclass, field

from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import diagnosis
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import LAUNCH_LABEL, RUN_LABEL, Object
from trainops.runs.record import Record, now

STEADY_SECONDS = 3
FINAL_CONDITIONS = {"Failed", "Complete", "Succeeded"}


@dataclass(frozen=True)
class LaunchStatus:
    pods: list[Object]
    problem: PodProblem | None
    is_gone: bool
    """Nothing is left that could still give a verdict."""
    fresh_seconds: float
    taken: float = field(default_factory=time.monotonic)

    def is_stale(self, is_ending: bool) -> bool:
        return time.monotonic() > self.taken + (0.5 if is_ending else self.fresh_seconds)


def get_status(kubectl: Kubectl, record: Record) -> LaunchStatus:
    selector = f"--selector={RUN_LABEL}={record.id},{LAUNCH_LABEL}={record.launch}"
    pods = kubectl.items("pods", selector)
    if sum(pod["status"]["phase"] == "Running" for pod in pods) >= record.replicas:
        return LaunchStatus(pods, None, False, STEADY_SECONDS)
    age = (now() - (record.launched or record.created)).total_seconds()
    if 0 <= age < 4:  # Pods are only starting. Looking further would slow them down.
        return LaunchStatus(pods, None, False, 0)

    owners = kubectl.items("tfjobs" if record.form == "tfjob" else "jobs", selector)
    is_short = sum(map(diagnosis.is_active, pods)) < record.replicas
    subjects = {item["metadata"]["uid"] for item in (*pods, *(owners if is_short else ()))}
    warnings = kubectl.items("events", "--field-selector=type=Warning")
    events = [event for event in warnings if event["involvedObject"].get("uid") in subjects]
    # Well into a run, a pod with no room is a replacement. The lead decides how long to wait.
    is_under_way = age > 120 and any(pod["status"]["phase"] == "Running" for pod in pods)
    found = list(diagnosis.stuck(pods, events, kubectl.cluster.may_wait_for_room or is_under_way))
    if owners and not (found or pods) and age > 10:
        found = [PodProblem("queued", "supervisor", "no pod has been made for it yet", False)]
    problem = max(found, key=lambda problem: problem.is_fatal, default=None)
    ends = [endings(owner) for owner in owners]
    is_gone = all(ends) or any("Failed" in end for end in ends)
    return LaunchStatus(pods, problem, is_gone, STEADY_SECONDS)


def endings(owner: Object) -> set[str]:
    """Return those of a Job's or TFJob's conditions that are final."""
    conditions = owner.get("status", {}).get("conditions") or []
    return {c["type"] for c in conditions if c["status"] == "True"} & FINAL_CONDITIONS
