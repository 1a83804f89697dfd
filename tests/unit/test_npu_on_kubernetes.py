"""What `check` says of Ascend cards in a cluster."""

import json
from types import SimpleNamespace

import pytest

from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.remote.kubectl import KubectlError
from trainops.runners.kubernetes.room import check_room
from trainops.runners.kubernetes.runner import KubernetesRunner
from trainops.target import Target

OWN_TABLE = {"name": "tensorflow", "env": [{"name": "RANK_TABLE_FILE", "value": "/hccl.json"}]}


@pytest.fixture
def target(tmp_path):
    def load(resources, replicas=None, **settings):
        settings |= {"runner": "kubernetes", "kube_context": "site", "registry": "r.invalid/team"}
        variables = {f"trainops_{name}": value for name, value in settings.items()}
        (tmp_path / "site.yml").write_text(json.dumps({"all": {"vars": variables}}))
        spec = {"framework": "command", "entry": ["true"], "outputs": ["model"]}
        spec |= {"resources": resources, "replicas": replicas or {"worker": 1}}
        (tmp_path / "job.yml").write_text(json.dumps(spec))
        return Target(load_environment(tmp_path / "site.yml"), load_job(tmp_path))

    return load


@pytest.mark.parametrize(
    ("resources", "replicas", "patch", "cards"),
    [
        ({"npu": 8}, {"worker": 1}, {}, 8),
        ({"npu": 1}, {"chief": 1, "worker": 2}, {}, 3),
        ({"npu": 1}, {"chief": 1, "evaluator": 1}, {}, None),
        ({"gpu": 2}, {"worker": 2}, {}, None),
        ({"npu": 8}, {"worker": 2}, {"spec": {"containers": [OWN_TABLE]}}, None),
    ],
)
def test_a_job_of_several_cards_is_told_offline_that_it_gets_no_table(
    target, resources, replicas, patch, cards
):
    loaded = target(resources, replicas, pod_patch=patch)
    findings = KubernetesRunner(loaded.environment).check(loaded, offline=True, has_image=True)
    said = [(f.severity, f.problem.partition(":")[0]) for f in findings if "NPU" in f.problem]
    problem = f"on Kubernetes, its {cards} NPUs get no rank table and no ranks"
    assert said == ([("warning", problem)] if cards else [])


def node(name, cards):
    status = {"allocatable": {"huawei.com/Ascend910": str(cards)}}
    return {"metadata": {"name": name, "labels": {}}, "spec": {}, "status": status}


def plugin(flags):
    container = {"image": "r.invalid/ascend-k8sdeviceplugin:v7", "resources": {}}
    container |= {"command": ["/bin/bash", "-c", "--"], "args": [f"device-plugin {flags}"]}
    return {"spec": {"nodeName": "a", "containers": [container]}}


def warnings(loaded, items):
    kubectl = SimpleNamespace(cluster=Cluster(loaded.environment), items=items)
    findings = check_room(kubectl, loaded.job).findings
    assert {finding.severity for finding in findings} <= {"warning"}
    return " ".join(finding.problem for finding in findings)


@pytest.mark.parametrize(
    ("cards", "pods", "settings", "said"),
    [
        (2, [plugin("-volcanoType=true -logLevel=0")], {}, "plugin runs with -volcanoType"),
        (2, [plugin("-volcanoType")], {}, "plugin runs with -volcanoType"),
        (2, [], {}, "plugin may run with -volcanoType"),
        (2, [plugin("-logLevel=0")], {}, ""),
        (2, [plugin("-volcanoType=false")], {}, ""),
        (4, [plugin("-volcanoType=true")], {}, ""),
        (2, [plugin("-volcanoType=true")], {"scheduler": "volcano"}, ""),
        (2, [], {"pod_patch": {"spec": {"schedulerName": "volcano"}}}, ""),
    ],
)
def test_part_of_a_node_is_warned_of_unless_it_is_known_to_work(
    target, cards, pods, settings, said
):
    listed = {"nodes": [node("a", 4), node("plain", 0)], "pods": pods}
    found = warnings(target({"npu": cards}, **settings), lambda kind, *_: listed[kind])
    assert said in found
    assert bool(found) == bool(said)


@pytest.mark.parametrize(("cards", "is_warned"), [(1, True), (8, False)])
def test_nodes_that_cannot_be_read_are_taken_to_have_eight_cards(target, cards, is_warned):
    def forbidden(*_):
        raise KubectlError.at("kubectl", "Error from server (Forbidden)", "Ask for the right.")

    assert ("part of a node" in warnings(target({"npu": cards}), forbidden)) == is_warned
