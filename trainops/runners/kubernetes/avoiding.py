"""Keeps a resumed run away from the nodes on which it has failed twice."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, field

from trainops.config.job import Job
from trainops.errors import Finding
from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes import diagnosis, room, usage
from trainops.runners.kubernetes.manifests import PREFERRED, Object, merge
from trainops.runs.record import NodeFailure, Record

LIMIT = 2
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@dataclass(frozen=True)
class Avoided:
    barred: list[str] = field(default_factory=list)
    last_resorts: list[str] = field(default_factory=list)
    """Those without which the run might never be scheduled."""
    findings: list[Finding] = field(default_factory=list)

    @property
    def nodes(self) -> list[str]:
        return [*self.barred, *self.last_resorts]

    def apply(self, template: Object) -> Object:
        """Add to a pod's template, and keep any affinity that it has."""
        own = template["spec"].get("affinity", {}).get("nodeAffinity", {})
        affinity: Object = {}
        if self.barred:
            affinity[REQUIRED] = {"nodeSelectorTerms": [_none_of(self.barred)]}
        if self.last_resorts:
            terms = [{"weight": 100, "preference": _none_of([node])} for node in self.last_resorts]
            affinity[PREFERRED] = [*own.get(PREFERRED, []), *terms]
        if not affinity:
            return template
        # The wish for one replica on each node would outweigh a preference.
        spread = {"topologySpreadConstraints": None} if self.last_resorts else {}
        return dict(merge(template, {"spec": {"affinity": {"nodeAffinity": affinity}, **spread}}))


def choose(kubectl: Kubectl, job: Job, record: Record, down: Collection[str] = ()) -> Avoided:
    """Bar as many of those nodes as the run can do without, the worst first."""
    counts = Counter(failure.node for failure in record.node_failures)
    bad = [node for node, count in counts.most_common() if count >= LIMIT]
    avoided = Avoided()
    if not bad:
        return avoided
    free, why = _free_room(kubectl)
    for node in bad:
        gone = {node, *avoided.barred, *down}
        others = [each.copy() for name, each in free.items() if name not in gone]
        problem = f"the run has failed there {counts[node]} times"
        if not room.place(room.wanted_by(kubectl.cluster, job), others):
            avoided.barred.append(node)
            problem += ", so it now runs on other nodes"
            remedy = "If it fails there too, the cause is likely in the job."
        else:
            avoided.last_resorts.append(node)
            problem += f", so other nodes are preferred; it may still be used, as {why}"
            remedy = f"To rule it out, have it drained: invoke drain {node}"
        avoided.findings.append(Finding(node, problem, remedy, "warning"))
    return avoided


def note_end(record: Record, pods: list[Object]) -> None:
    """Count a pod that could not start on its node, of which the lead knows nothing."""
    own = [
        p for p in pods if diagnosis.replica_of(p) == record.failed_in and "nodeName" in p["spec"]
    ]
    when = {"launch": record.launch, "attempt": record.attempts}
    is_noted = any(each.model_dump().items() >= when.items() for each in record.node_failures)
    if own and record.reason_code in ("mount_failed", "refused") and not is_noted:
        pod = min(own, key=diagnosis.is_active)  # Another may be its healthy replacement.
        where = {"replica": record.failed_in, "node": pod["spec"]["nodeName"]}
        record.node_failures.append(NodeFailure.model_validate(when | where))


def _free_room(kubectl: Kubectl) -> tuple[dict[str, Counter[str]], str]:
    """Return the room that is certain, and why that may not be enough."""
    settings = kubectl.cluster.settings
    patched = settings.trainops_pod_patch.get("spec") or {}
    if settings.trainops_queue or patched.keys() & {"affinity", "nodeSelector", "nodeName"}:
        return {}, "a queue or trainops_pod_patch also chooses nodes"
    try:
        nodes = kubectl.items("nodes")
        pods = kubectl.items("pods", "--all-namespaces", usage.ACTIVE)
    except KubectlError as error:
        if not error.is_forbidden:
            raise
        return {}, "you may not read the nodes to see whether the others have room"
    free = room.allocatable(kubectl.cluster, nodes, settings.trainops_tolerations)
    for pod in (pod for pod in pods if pod["spec"].get("nodeName") in free):
        free[pod["spec"]["nodeName"]].subtract(usage.requests(pod))
    return free, "the others have no room for all replicas"


def _none_of(nodes: list[str]) -> Object:
    """A field's requirement takes one value, and a term needs all of its requirements."""
    return {
        "matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": [n]} for n in nodes]
    }
