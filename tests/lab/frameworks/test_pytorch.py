"""The two PyTorch examples on Kubernetes. tests/lab/ssh/test_pytorch.py has them over SSH."""

import json

import pytest

from tests.lab.runs import deploy, detach, wait_for_file, weights_of_ranks


@pytest.mark.parametrize(("job", "steps"), [("pytorch", 400), ("distilbert", 40)])
def test_an_example_trains_across_two_nodes_and_ends_with_equal_weights(cluster, job, steps):
    run = deploy(cluster, job)

    pods = cluster.kubectl("get", "pods", "-ntrainops", f"-ltrainops/run={run['id']}", "-ojson")
    assert len({pod["spec"]["nodeName"] for pod in json.loads(pods)["items"]}) == 2
    first, second = weights_of_ranks(cluster("logs", run["id"], "--env", "lab").stdout)
    assert first == second
    assert (run["metrics"]["step"], run["attempts"]) == (steps, 1)


def test_a_training_that_loses_a_pod_ends_like_one_that_did_not(cluster):
    longer = ("--job", "pytorch", "--set", "args.steps=1500", "--set", "processes=2")
    longer += ("--set", "resources.memory=2Gi", "--set", "resources.cpu=")
    whole = cluster.json("deploy", "--env", "lab", *longer)
    run = detach(cluster, *longer)
    wait_for_file(run, "checkpoints/step-0000200.pt")
    selector = f"trainops/run={run},batch.kubernetes.io/job-completion-index=1"
    cluster.kubectl("delete", "pod", "-ntrainops", "-l", selector, "--wait=false")

    log = cluster("logs", run, "--env", "lab", "--follow").stdout
    status = cluster.json("status", run, "--env", "lab")

    assert (status["state"], status["attempts"]) == ("succeeded", 2)
    assert status["metrics"]["step"] == 1500
    assert "Going on from step-" in log
    assert weights_of_ranks(log) == weights_of_ranks(
        cluster("logs", whole["id"], "--env", "lab").stdout
    )
    assert len(weights_of_ranks(log)) == 4
