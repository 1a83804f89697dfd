"""The two PyTorch examples on two hosts, undisturbed and with a worker's host powered off."""

import re

from tests.conftest import wait_for
from tests.lab import states
from tests.lab.runs import weights_of_ranks
from trainops.lab import power

OWN_FOLDERS, SHARED = "/home/ops/trainops", "/srv/nas/work"


def train(lab, *job, until=None, work_dir=None):
    """Return its last step and its weights. node2 is powered off once the file `until` exists."""
    settings = {"trainops_work_dir": work_dir} if work_dir else {}
    env = ("--env", states.reach(lab, states.NPU).variant(trainops_runner="hosts", **settings))
    run = lab.json("deploy", *env, "--job", *job, "--detach")["id"]

    def wait_for_file(name):
        path = f"{work_dir or OWN_FOLDERS}/lab/runs/{run}/{name}"
        wait_for(lambda: lab.on("node1", f"ls {path} 2>/dev/null || :"), seconds=900)

    def look():
        wait_for_file("launches/1/announcement.json")
        return lab.json("status", run, *env), lab("logs", run, *env).stdout

    if until:
        wait_for_file(f"output/{until}")
        with power.powered_off("node2"):
            ended, log = look()
        assert re.search(r"the newest whole checkpoint is \S+, at step [1-9]", log)
    else:
        ended, log = look()
    assert (ended["state"], ended["attempts"]) == ("succeeded", 2 if until else 1)
    assert ended["hosts"] == ["node1", "node3" if until else "node2"]
    first, second = weights_of_ranks(log)
    assert first == second
    return ended["metrics"]["step"], first


def test_ddp_ends_the_same_on_a_spare_with_nobody_watching(lab):
    job = ("pytorch", "--set", "args.steps=1500")
    step, weights = train(lab, *job)
    assert step == 1500
    assert train(lab, *job, until="checkpoints/step-0000200.pt") == (step, weights)


def test_a_fine_tune_ends_the_same_on_a_spare_with_nobody_watching(lab):
    saved = "checkpoint-10/trainer_state.json"
    step, weights = train(lab, "distilbert")
    assert step == 40
    # The lost host alone had its rank's rng_state_1.pth, so the dropout differs from there on.
    assert train(lab, "distilbert", until=saved)[0] == step

    lab.damage("node1", f"install -d -o ops {SHARED}", undo=f"rm -rf {SHARED}")
    assert train(lab, "distilbert", until=saved, work_dir=SHARED) == (step, weights)
