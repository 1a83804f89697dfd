import json
import re

from tests.lab.runs import deploy


def test_the_old_project_trains(cluster):
    run = deploy(cluster, "paddle-v1-mnist")

    assert run["metrics"]["accuracy"] >= 0.88
    assert run["models"][0] == "pass-00029"


def test_a_script_trains_across_two_nodes_and_ends_with_equal_weights(cluster):
    run = deploy(cluster, "paddle")

    pods = cluster.kubectl("get", "pods", "-ntrainops", f"-ltrainops/run={run['id']}", "-ojson")
    assert len({pod["spec"]["nodeName"] for pod in json.loads(pods)["items"]}) == 2
    logs = cluster("logs", run["id"], "--env", "lab").stdout
    first, second = re.findall(r"Rank \d has weights (\w+)", logs)
    assert first == second
