"""Which nodes a resumed run stays away from, in pods that the real server accepts."""

import json

import pytest

from tests.integration.kubernetes.namespace import SAMPLE, item
from trainops.config.cluster import Cluster
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import avoiding, workloads
from trainops.runners.kubernetes.avoiding import REQUIRED
from trainops.runners.kubernetes.manifests import PREFERRED, ROLE_LABEL, Workload
from trainops.runs.record import NodeFailure, Record


@pytest.fixture
def nodes(namespace):
    """Three nodes of two cores, which only this namespace's runs may use."""
    names = [f"{namespace.name}-{letter}" for letter in "abc"]
    for name in names:
        node = item("Node", name)
        node["metadata"]["labels"] = {"pool": namespace.name}
        namespace.create(node)
        namespace.kubectl("taint", "node", name, "node.kubernetes.io/not-ready-")
        namespace.set_status("node", name, {"allocatable": {"cpu": "2"}})
    namespace.set(node_selector={"pool": namespace.name})
    yield names
    namespace.kubectl("delete", "node", *names)


def failed_on(*nodes):
    record = Record.model_validate_json(json.loads(SAMPLE.read_text())["data"]["run.json"])
    record.node_failures = [
        NodeFailure(launch=1, attempt=attempt, replica="chief-0", node=node)
        for attempt, node in enumerate(nodes, 10)
    ]
    return record


def resumed(target, record, form="jobs"):
    """Return the nodes that its pods may not use, those that they would rather not, and why."""
    cluster, job = Cluster(target.environment), target.job
    with Kubectl(cluster) as kubectl:
        avoided = avoiding.choose(kubectl, job, record)
        workload = Workload(cluster, "run", 2, form, last_patch=avoided.apply)
        objects = workload.objects(target.plan(workload.layout(job.replicas)), job, "image")
        pods = [workloads.trial_pod(t) for each in objects for t, _ in workloads.templates(each)]
        (text,) = {json.dumps(kubectl.dry_run(pod).made["spec"].get("affinity")) for pod in pods}
    affinity = (json.loads(text) or {}).get("nodeAffinity", {})
    required = affinity.get(REQUIRED, {}).get("nodeSelectorTerms", [])
    preferred = [term["preference"] for term in affinity.get(PREFERRED, [])]
    assert len(required) <= 1  # A node would need to meet only one of several.

    def ruled_out(terms):
        fields = (field for term in terms for field in term.get("matchFields", []))
        return [field["values"][0] for field in fields if field["operator"] == "NotIn"]

    return ruled_out(required), ruled_out(preferred), "\n".join(map(str, avoided.findings))


@pytest.mark.parametrize("form", ["jobs", "tfjob"])
def test_a_node_is_barred_at_its_second_failure(nodes, target, form):
    a, b, _ = nodes
    job = target(replicas={"chief": 1, "worker": 1}, resources={"cpu": 2})
    assert resumed(job, failed_on(a, b), form) == ([], [], "")

    barred, last_resorts, said = resumed(job, failed_on(a, b, b), form)

    assert (barred, last_resorts) == ([b], [])
    assert f"{b}: warning: the run has failed there 2 times, so it now runs on other" in said


@pytest.mark.parametrize(("keys", "spared"), [({}, 2), ({"resources": {"cpu": 2}}, 1)])
def test_a_run_keeps_the_nodes_that_it_cannot_do_without(nodes, target, keys, spared):
    a, b, c = nodes
    job = target(replicas={"worker": 2}, **keys)

    barred, last_resorts, said = resumed(job, failed_on(a, a, b, b, b, b, c, c, c))

    assert (barred, last_resorts) == ([b, c, a][:spared], [b, c, a][spared:])
    assert "the others have no room" in said


def test_with_the_released_role_the_node_is_a_last_resort(nodes, namespace, target):
    namespace.use_the_role()
    barred, last_resorts, said = resumed(target(), failed_on(nodes[0], nodes[0]))
    assert (barred, last_resorts) == ([], nodes[:1])
    assert "you may not read the nodes" in said


def test_a_pod_patch_that_chooses_nodes_is_kept(nodes, namespace, target):
    others = {"matchFields": [{"key": "metadata.name", "operator": "NotIn", "values": nodes[2:]}]}
    own = {REQUIRED: {"nodeSelectorTerms": [others]}}
    own[PREFERRED] = [{"weight": 1, "preference": others}]
    namespace.set(pod_patch={"spec": {"affinity": {"nodeAffinity": own}}})

    assert resumed(target(), failed_on(nodes[0], nodes[0]))[:2] == (nodes[2:], [nodes[2], nodes[0]])


def test_a_pod_that_its_node_could_not_start_counts_once_a_launch():
    def pod(node, phase):
        labels = {ROLE_LABEL: "worker", "replica-index": "0"}
        return {
            "metadata": {"labels": labels},
            "spec": {"nodeName": node},
            "status": {"phase": phase},
        }

    record, pods = failed_on(), [pod("healthy", "Running"), pod("no-nas", "Failed")]
    for code in ("evicted", "mount_failed", "mount_failed"):
        record.reopen()
        record.failed_in, record.reason_code = "worker-0", code
        avoiding.note_end(record, pods)
        avoiding.note_end(record, pods)

    assert [each.node for each in record.node_failures] == ["no-nas"] * 2
