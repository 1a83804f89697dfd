"""Supervisors that know their node: whose node is blamed, and a pod that is replaced alive."""

import itertools
import signal

import pytest

from tests.conftest import wait_for
from tests.supervisors import Supervisors
from trainops_supervisor import agent, folder
from trainops_supervisor.pods import NODE_VARIABLE

WRITES = """
trap 'echo saved >>"writes-$ME"; exit 0' TERM
echo >>"starts-$ME"
until [ -e go ]; do echo "$TRAINOPS_NODE" >>"writes-$ME"; sleep 0.02; done
echo weights >model
"""


def start(run, name, node):
    return run.start(name, before=["env", f"{NODE_VARIABLE}={node}"])


def writers(run, name):
    """Who wrote, in turn."""
    lines = (run.output / f"writes-{name}").read_text().split()
    return [node for node, _ in itertools.groupby(lines)]


def test_the_node_of_the_replica_that_failed_first_is_blamed(tmp_path):
    script = "trap 'exit 1' TERM; [ $ME = worker-2 ] && exit 7; while :; do sleep 0.05; done"
    with Supervisors(tmp_path, script, retries=1) as run:
        for number in range(3):
            start(run, f"worker-{number}", f"node{number}")

        assert run.verdict() == ("replica_failed", 2)
        blamed = [{"attempt": n, "replica": "worker-2", "node": "node2"} for n in (1, 2)]
        assert folder.read(run.launch.order)["failures"] == blamed


@pytest.mark.parametrize("name", ["worker-0", "worker-1"])
def test_a_pod_that_is_replaced_alive_ends_before_its_replacement_writes(tmp_path, name):
    with Supervisors(tmp_path, WRITES, count=2, retries=1) as run:
        pods = {each: start(run, each, "old") for each in ("worker-0", "worker-1")}
        run.wait_for_starts(1)

        start(run, name, "new")
        wait_for(lambda: "new" in writers(run, name))

        assert pods[name].poll() == 128 + signal.SIGTERM
        assert run.finish() == ("succeeded", 2)
        assert writers(run, name) == ["old", "new"]
        blamed = [{"attempt": 1, "replica": name, "node": "old"}]
        assert folder.read(run.launch.order)["failures"] == blamed


def test_pods_that_outlive_their_launch_end_when_the_run_is_resumed(tmp_path):
    with Supervisors(tmp_path, WRITES, count=2, retries=1) as run:
        pods = [start(run, each, "old") for each in ("worker-0", "worker-1")]
        run.wait_for_starts(1)

        agent.prepare_launch(run.launch.run_dir, 2)

        assert [pod.wait(60) for pod in pods] == [128 + signal.SIGTERM] * 2
        assert writers(run, "worker-0") == writers(run, "worker-1") == ["old"]
        assert not folder.exists(run.launch.verdict)
