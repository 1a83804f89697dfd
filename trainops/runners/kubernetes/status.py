"""What the API server says of one launch of a run."""

import time
from dataclasses import dataclass, field, replace

from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes import diagnosis, events, queues, usage, workloads
from trainops.runners.kubernetes.diagnosis import PodProblem
from trainops.runners.kubernetes.manifests import LAUNCH_LABEL, RUN_LABEL, Object
from trainops.runs.record import Record, now
from trainops_supervisor import giving_way

STEADY_SECONDS = 3
QUEUED_SECONDS = 10
SILENT_SECONDS = 30
"""By default, a cluster takes longer than this to give a node up."""
REPLACEMENT_SECONDS = 8
"""A Job waits ten seconds before it replaces a pod."""
GAVE_WAY = "there was room for only some replicas, so they gave it up, and will try again"


@dataclass(frozen=True)
class LaunchStatus:
    pods: list[Object]
    problem: PodProblem | None
    is_gone: bool
    """Nothing is left that could still give a verdict."""
    fresh_seconds: float
    pulling: str | None = None
    has_replacements: bool = False
    """Whether a pod was made long after its owner, so that the run may have begun."""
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
    cut_off = next(map(diagnosis.node_down, filter(diagnosis.is_cut_off, pods)), None)
    if sum(pod["status"]["phase"] == "Running" for pod in pods) >= record.replicas:
        return LaunchStatus(pods, cut_off, False, STEADY_SECONDS)
    age = (now() - (record.launched or record.created)).total_seconds()
    if 0 <= age < 4:  # Pods are only starting. Looking further would slow them down.
        return LaunchStatus(pods, None, False, 0.25)

    owners = kubectl.items("tfjobs" if record.form == "tfjob" else "jobs", selector)
    ends = [workloads.endings(owner) for owner in owners]
    if all(ends) or any("Failed" in end for end in ends):
        return LaunchStatus(pods, None, True, STEADY_SECONDS)
    found = waiting_problems(kubectl, owners, pods, record.waits is not False, age)
    problem = max(found, key=lambda each: (each.is_fatal, not each.is_busy), default=cut_off)
    if not problem and age > SILENT_SECONDS:
        problem = _pending_on_dead_node(kubectl, pods)
    if problem and problem.is_busy:
        problem = replace(problem, reason=problem.reason + usage.held_by(kubectl, but=record.id))
    elif (
        not problem
        and any(map(_gave_way, pods))
        and sum(map(diagnosis.is_active, pods)) < record.replicas
    ):
        problem = PodProblem("no_room", "supervisor", GAVE_WAY, False)
    pulling = None
    if any(pod["status"]["phase"] == "Pending" for pod in pods) and not problem:
        pulls = kubectl.items("events", "--field-selector=involvedObject.kind=Pod")
        pulling = events.pulling(pods, pulls)
    return LaunchStatus(
        pods, problem, False, STEADY_SECONDS, pulling, _has_replacements(owners, pods)
    )


def _pending_on_dead_node(kubectl: Kubectl, pods: list[Object]) -> PodProblem | None:
    """A pod that was never ready shows nothing of its node's end, so the node is asked."""
    placed = [p for p in pods if p["status"]["phase"] == "Pending" and "nodeName" in p["spec"]]
    try:
        nodes = kubectl.items("nodes") if placed else []
    except KubectlError as error:
        if not error.is_forbidden:
            raise
        return None
    dead = {node["metadata"]["name"] for node in filter(diagnosis.is_silent, nodes)}
    return next((diagnosis.node_down(p) for p in placed if p["spec"]["nodeName"] in dead), None)


def _has_replacements(owners: list[Object], pods: list[Object]) -> bool:
    return any(
        events.age(pod) < events.age(owner) - REPLACEMENT_SECONDS
        for owner in owners
        for pod in workloads.owned_by(owner, pods)
    )


def _gave_way(pod: Object) -> bool:
    states = (each["state"] for each in pod["status"].get("containerStatuses", []))
    return any(s.get("terminated", {}).get("exitCode") == giving_way.EXIT_STATUS for s in states)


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
