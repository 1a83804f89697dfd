"""Whether the nodes have room for all of a job's replicas, and which of them do."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass

from trainops.config.job import Job
from trainops.errors import Finding, Severity, listing
from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes.manifests import Object, requirements
from trainops.runners.kubernetes.npu_checks import USUAL_NODE, check_scheduler
from trainops.runners.kubernetes.quantities import amounts


@dataclass(frozen=True)
class Room:
    findings: list[Finding]
    nodes: list[str] | None = None
    """Those that could take a replica now. None if any could, or if they cannot be read."""


def check_room(kubectl: Kubectl, job: Job) -> Room:
    cluster, where = kubectl.cluster, job.where("resources")
    wanted = [
        (f"{role}-{index}", amounts(requirements(cluster, job.resources(role))["requests"]))
        for role, index in job.slots()
    ]
    if not any(asked for _, asked in wanted):
        return Room([])
    try:
        nodes = kubectl.items("nodes")
        busy = "--field-selector=status.phase!=Succeeded,status.phase!=Failed"
        pods = kubectl.items("pods", "--all-namespaces", busy)
    except KubectlError as error:
        if not error.is_forbidden:
            raise
        problem = "the nodes cannot be read, so it is not known whether there is room"
        remedy = "If there is none, the run says so at its start."
        unknown = Finding(where, problem, remedy, "warning")
        return Room([unknown, *check_scheduler(cluster, job, [USUAL_NODE], [])])
    settings = cluster.settings
    free = {
        node["metadata"]["name"]: amounts(node["status"]["allocatable"])
        for node in nodes
        if _admits(node, settings.trainops_node_selector, settings.trainops_tolerations)
    }
    pods = [pod for pod in pods if pod["spec"].get("nodeName") in free]
    cards = [node[settings.trainops_npu_resource] // 1000 for node in free.values()]
    findings = list(check_scheduler(cluster, job, cards, pods))
    for pod in pods:
        for container in pod["spec"]["containers"]:
            requests = container["resources"].get("requests", {})
            free[pod["spec"]["nodeName"]].subtract(amounts(requests))
    # A node that has cards is of more use than one that could take only a ps.
    largest = max((asked for _, asked in wanted), key=_difficulty)
    roomy = [name for name, node in free.items() if _fits(largest, node)]
    if left_over := place(wanted, list(free.values())):
        problem = (
            f"there is no room for {listing(left_over)} beside the other replicas, on the "
            f"{len(free)} nodes that would take them"
        )
        remedy = "Ask for less or for fewer, or wait. With an autoscaler, set trainops_autoscaled."
        severity: Severity = "warning" if cluster.may_wait_for_room else "error"
        findings.append(Finding(where, problem, remedy, severity))
    return Room(findings, roomy)


def place(wanted: list[tuple[str, Counter[str]]], free: list[Counter[str]]) -> list[str]:
    """Return the replicas that fit on no node. Those with accelerators go first, then the large."""
    left_over = []
    for name, asked in sorted(wanted, key=lambda replica: _difficulty(replica[1]), reverse=True):
        node = next((node for node in free if _fits(asked, node)), None)
        if node is None:
            left_over.append(name)
        else:
            node.subtract(asked)
    return left_over


def _difficulty(asked: Counter[str]) -> tuple[int, int, int]:
    return asked.total() - asked["memory"] - asked["cpu"], asked["memory"], asked["cpu"]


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
