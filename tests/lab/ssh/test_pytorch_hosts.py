"""The two PyTorch examples on two hosts, undisturbed and with a worker's host powered off."""

import re

import pytest

from tests.conftest import wait_for
from tests.lab import states
from tests.lab.runs import weights_of_ranks
from trainops.lab import power


@pytest.mark.parametrize(
    ("job", "options", "steps", "begun"),
    [
        ("pytorch", ("--set", "args.steps=1500"), 1500, "checkpoints/step-0000200.pt"),
        ("distilbert", (), 40, "checkpoint-10/trainer_state.json"),
    ],
)
def test_an_example_ends_the_same_on_a_spare_with_nobody_watching(lab, job, options, steps, begun):
    env = ("--env", states.reach(lab, states.NPU).variant(trainops_runner="hosts"))
    whole = lab.json("deploy", *env, "--job", job, *options)
    first, second = weights_of_ranks(lab("logs", whole["id"], *env).stdout)
    assert first == second
    assert (whole["hosts"], whole["attempts"]) == (["node1", "node2"], 1)

    run = lab.json("deploy", *env, "--job", job, *options, "--detach")["id"]
    lab.undo.callback(lab, "stop", run, *env)

    def has(name):
        return lab.on("node1", f"ls /home/ops/trainops/lab/runs/{run}/{name} 2>/dev/null || :")

    wait_for(lambda: has(f"output/{begun}"))
    with power.powered_off("node2"):
        wait_for(lambda: has("launches/1/announcement.json"), seconds=900)
        ended, log = lab.json("status", run, *env), lab("logs", run, *env).stdout

    assert (ended["state"], ended["attempts"]) == ("succeeded", 2)
    assert ended["hosts"] == ["node1", "node3"]
    assert re.search(r"the newest whole checkpoint is \S+, at step [1-9]", log)
    assert ended["metrics"]["step"] == whole["metrics"]["step"] == steps
    assert weights_of_ranks(log) == [first, first]
