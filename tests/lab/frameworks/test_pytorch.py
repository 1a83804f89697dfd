"""The two PyTorch examples on Kubernetes. tests/lab/ssh/test_pytorch_hosts.py has them over SSH."""

import json

import pytest

from tests.lab.runs import deploy, detach, wait_for_file, weights_of_ranks

FOUR_RANKS = ("--set", "processes=2", "--set", "resources.memory=2Gi")


@pytest.mark.parametrize(
    ("job", "options", "ranks", "steps"),
    [("pytorch", FOUR_RANKS, 4, 400), ("distilbert", (), 2, 40)],
)
def test_an_example_trains_across_two_nodes(cluster, job, options, ranks, steps):
    run = deploy(cluster, job, *options)

    pods = cluster.kubectl("get", "pods", "-ntrainops", f"-ltrainops/run={run['id']}", "-ojson")
    assert len({pod["spec"]["nodeName"] for pod in json.loads(pods)["items"]}) == 2
    weights = weights_of_ranks(cluster("logs", run["id"], "--env", "lab").stdout)
    assert weights == weights[:1] * ranks != []
    assert (run["metrics"]["step"], run["attempts"]) == (steps, 1)


def test_a_training_that_loses_a_pod_ends_like_one_that_did_not(cluster):
    """With two ranks. More would add their gradients in another order after a restart."""
    longer = ("--set", "args.steps=1000")
    whole = cluster("logs", deploy(cluster, "pytorch", *longer)["id"], "--env", "lab").stdout
    run = detach(cluster, "--job", "pytorch", *longer)
    wait_for_file(run, "checkpoints/step-0000200.pt")
    selector = f"trainops/run={run},batch.kubernetes.io/job-completion-index=1"
    cluster.kubectl("delete", "pod", "-ntrainops", "-l", selector, "--wait=false")

    log = cluster("logs", run, "--env", "lab", "--follow").stdout
    status = cluster.json("status", run, "--env", "lab")

    assert (status["state"], status["attempts"]) == ("succeeded", 2)
    assert status["metrics"]["step"] == 1000
    assert "Going on from step-" in log
    assert weights_of_ranks(log) == weights_of_ranks(whole) != []
