"""Whether the nodes have room for all of a job's replicas, and which of them do."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from trainops.config.cluster import Cluster
from trainops.config.job import Job
from trainops.errors import Finding, Severity, listing
from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes import usage
from trainops.runners.kubernetes.manifests import Object, requirements
from trainops.runners.kubernetes.npu_checks import USUAL_NODE, check_scheduler
from trainops.runners.kubernetes.quantities import amounts
from trainops.runs.reasons import WAITING

PASSING_TAINTS = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists"}
    for state in ("unschedulable", "not-ready", "unreachable", "out-of-service", "disk-pressure")
]


@dataclass(frozen=True)
class Room:
    findings: list[Finding]
    nodes: list[str] | None = None
    """Those that could take a replica now. None if any could, or if they cannot be read."""


def check_room(kubectl: Kubectl, job: Job, wait: bool = False) -> Room:
    """With `wait`, a lack of room is an error only if the job would not fit an idle cluster."""
    cluster, where = kubectl.cluster, job.where("resources")
    wanted = wanted_by(cluster, job)
    if not any(asked for _, asked in wanted):
        return Room([])
    try:
        nodes = kubectl.items("nodes")
        pods = kubectl.items("pods", "--all-namespaces", usage.ACTIVE)
    except KubectlError as error:
        if not error.is_forbidden:
            raise
        problem = "the nodes cannot be read, so it is not known whether there is room"
        remedy = "If there is none, the run says so at its start."
        unknown = Finding(where, problem, remedy, "warning")
        return Room([unknown, *check_scheduler(cluster, job, [USUAL_NODE], [])])
    settings = cluster.settings
    free = allocatable(cluster, nodes, settings.trainops_tolerations)
    pods = [pod for pod in pods if pod["spec"].get("nodeName") in free]
    cards = [node[settings.trainops_npu_resource] // 1000 for node in free.values()]
    findings = list(check_scheduler(cluster, job, cards, pods))
    for pod in pods:
        free[pod["spec"]["nodeName"]].subtract(usage.requests(pod))
    # A node that has cards is of more use than one that could take only a ps.
    largest = max((asked for _, asked in wanted), key=usage.difficulty)
    roomy = [name for name, node in free.items() if _fits(largest, node)]
    if left_over := place(wanted, list(free.values())):
        problem = (
            f"there is no room for {listing(left_over)} beside the other replicas, on the "
            f"{len(free)} nodes that would take them"
        )
        idle = allocatable(cluster, nodes, [*settings.trainops_tolerations, *PASSING_TAINTS])
        if away := idle.keys() - free.keys():
            problem += f"; down or drained: {listing(sorted(away))}"
        if is_too_large := bool(place(wanted, list(idle.values()))):
            problem += "; nor would there be if all were idle"
            remedy = "Ask for less or for fewer. With an autoscaler, set trainops_autoscaled."
        else:
            problem += usage.held_by(kubectl, pods)
            remedy = WAITING if wait else "Add --wait to wait for room, or ask for less."
        may_wait = cluster.may_wait_for_room or (wait and not is_too_large)
        severity: Severity = "warning" if may_wait else "error"
        findings.append(Finding(where, problem, remedy, severity))
    return Room(findings, roomy)


def wanted_by(cluster: Cluster, job: Job) -> list[tuple[str, Counter[str]]]:
    return [
        (f"{role}-{index}", amounts(requirements(cluster, job.resources(role))["requests"]))
        for role, index in job.slots()
    ]


def allocatable(
    cluster: Cluster, nodes: list[Object], tolerations: list[Object]
) -> dict[str, Counter[str]]:
    """Return the size of each node that would take the replicas."""
    return {
        node["metadata"]["name"]: amounts(node["status"].get("allocatable", {}))
        for node in nodes
        if _admits(node, cluster.settings.trainops_node_selector, tolerations)
    }


def place(wanted: list[tuple[str, Counter[str]]], free: list[Counter[str]]) -> list[str]:
    """Return the replicas that fit on no node. Those with accelerators go first, then the large."""
    left_over = []
    for name, asked in sorted(wanted, key=lambda pair: usage.difficulty(pair[1]), reverse=True):
        node = next((node for node in free if _fits(asked, node)), None)
        if node is None:
            left_over.append(name)
        else:
            node.subtract(asked)
    return left_over


def _fits(asked: Counter[str], free: Counter[str]) -> bool:
    return all(free[key] >= asked[key] for key in asked)


def _admits(node: Object, selector: Mapping[str, str], tolerations: list[Object]) -> bool:
    def is_tolerated(taint: Object) -> bool:
        return any(
            t.get("key", taint["key"]) == taint["key"]
            and t.get("effect", taint["effect"]) == taint["effect"]
            and (t.get("operator") == "Exists" or t.get("value") == taint.get("value"))
            for t in tolerations
        )

    taints = (t for t in node["spec"].get("taints", []) if t["effect"] != "PreferNoSchedule")
    return selector.items() <= node["metadata"]["labels"].items() and all(map(is_tolerated, taints))
