"""What the API server says of one launch of a run."""

import time
from dataclasses import dataclass, field

from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import diagnosis, events, queues, workloads
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import LAUNCH_LABEL, RUN_LABEL, Object
from trainops.runs.record import Record, now

STEADY_SECONDS = 3
QUEUED_SECONDS = 10


@dataclass(frozen=True)
class LaunchStatus:
    pods: list[Object]
    problem: PodProblem | None
    is_gone: bool
    """Nothing is left that could still give a verdict."""
    fresh_seconds: float
    pulling: str | None = None
    taken: float = field(default_factory=time.monotonic)

    @property
    def is_hopeless(self) -> bool:
        """Whether a replica will never start, and no other has shown that the run is over."""
        has_succeeded = any(pod["status"]["phase"] == "Succeeded" for pod in self.pods)
        return bool(self.problem and self.problem.is_fatal) and not has_succeeded

    def is_stale(self, is_ending: bool) -> bool:
        return time.monotonic() > self.taken + (0.5 if is_ending else self.fresh_seconds)


def get_status(kubectl: Kubectl, record: Record) -> LaunchStatus:
    selector = f"--selector={RUN_LABEL}={record.id},{LAUNCH_LABEL}={record.launch}"
    pods = kubectl.items("pods", selector)
    if sum(pod["status"]["phase"] == "Running" for pod in pods) >= record.replicas:
        return LaunchStatus(pods, None, False, STEADY_SECONDS)
    age = (now() - (record.launched or record.created)).total_seconds()
    if 0 <= age < 4:  # Pods are only starting. Looking further would slow them down.
        return LaunchStatus(pods, None, False, 0.25)

    owners = kubectl.items("tfjobs" if record.form == "tfjob" else "jobs", selector)
    ends = [workloads.endings(owner) for owner in owners]
    if all(ends) or any("Failed" in end for end in ends):
        return LaunchStatus(pods, None, True, STEADY_SECONDS)
    # Well into a run, a pod with no room is a replacement. The lead decides how long to wait.
    is_under_way = age > 120 and any(pod["status"]["phase"] == "Running" for pod in pods)
    may_wait = kubectl.cluster.may_wait_for_room or is_under_way
    found = waiting_problems(kubectl, owners, pods, may_wait, age)
    problem = max(found, key=lambda problem: problem.is_fatal, default=None)
    pulling = None
    if any(pod["status"]["phase"] == "Pending" for pod in pods) and not problem:
        pulls = kubectl.items("events", "--field-selector=involvedObject.kind=Pod")
        pulling = events.pulling(pods, pulls)
    return LaunchStatus(pods, problem, False, STEADY_SECONDS, pulling)


def waiting_problems(
    kubectl: Kubectl, owners: list[Object], pods: list[Object], may_wait: bool, age: float
) -> list[PodProblem]:
    """Return why the pods of these Jobs, or of this TFJob, are not all running."""
    short = [owner for owner in owners if workloads.lacks_pods(owner, pods)]
    if not (short or any(pod["status"]["phase"] == "Pending" for pod in pods)):
        return []
    every = kubectl.items("events")
    creating = [owner for owner in short if not workloads.is_suspended(owner)]
    current = list(events.still_true(kubectl, every, creating, pods))
    found = [*queues.why_held(kubectl, owners, pods, every)]
    found += diagnosis.stuck(pods, current, may_wait)
    if not (found or pods) and age > QUEUED_SECONDS:
        return [PodProblem("queued", "supervisor", "no pod has been made for it yet", False)]
    return found
