"""A node on which a run keeps failing, and one that goes on running a pod that was replaced."""

import itertools
import shutil

from tests import checkpoints
from tests.conftest import wait_for
from tests.integration.jobs import final, script_job
from tests.lab.runs import NAS, deploy, detach, wait_for_file

LAB = ("--env", "lab")
PAIR = {"chief": 1, "worker": 1}
FAILS_WHERE_IT_BEGAN = """
    import checkpoints
    node = os.environ["TRAINOPS_NODE"]
    if me == "chief-0":
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        wait("worked"); save(text=os.environ["TRAINOPS_CHECKPOINT"]); sys.exit(0)
    if not (out / "bad").exists():
        save("bad", node)
        checkpoints.write(out, checkpoints.trainer(10), checkpoints.trainer(20))
        checkpoints.cut(out / "checkpoint-20/model.safetensors")
    if node == (out / "bad").read_text():
        sys.exit(7)
    save("worked")
"""
WRITES = """
    signal.signal(signal.SIGTERM, lambda *_: (save("saved-" + me), sys.exit(0)))
    while not (out / "go").exists():
        with open(out / ("writes-" + me), "a") as file:
            print(os.environ["TRAINOPS_NODE"], file=file)
        time.sleep(0.1)
    if me == "chief-0":
        save()
"""


def test_resume_leaves_the_node_of_two_failures_and_a_torn_checkpoint(cluster):
    job = script_job(cluster, FAILS_WHERE_IT_BEGAN, replicas=PAIR, retries=1)
    shutil.copy(checkpoints.__file__, job)
    failed = deploy(cluster, job, status=1)
    folder = NAS / "runs" / failed["id"]
    bad = (folder / "output/bad").read_text()
    assert [(f["replica"], f["node"]) for f in failed["node_failures"]] == [("worker-0", bad)] * 2

    run = cluster.json("resume", failed["id"], *LAB)

    selector = f"--selector=trainops/run={run['id']},trainops/launch=2"
    spec = cluster.kubectl("get", "jobs", "-ntrainops", selector, "-ojsonpath={..affinity}")
    assert spec.count(f'"operator":"NotIn","values":["{bad}"]') == 2
    assert "failed there 2 times, so it now runs on other nodes" in " ".join(run["warnings"])
    assert (folder / "output/model").read_text() == "/data/output/checkpoint-10"
    assert (folder / "set-aside/launch-1-attempt-2/checkpoint-20").is_dir()
    assert (run["attempts"], run["steps_lost"]) == (1, 10)


def test_pods_on_a_node_that_is_given_up_alive_stop_writing_before_their_replacements(cluster):
    cluster.undo.callback(cluster.kubectl, "uncordon", "node1", "node2", "node3")
    cluster.kubectl("cordon", "node1", "node2")
    run = detach(cluster, "--job", script_job(cluster, WRITES, replicas=PAIR, retries=1))
    wait_for_file(run, "writes-chief-0"), wait_for_file(run, "writes-worker-0")
    cluster.kubectl("uncordon", "node1", "node2")
    output = NAS / "runs" / run / "output"

    def writers(name):
        lines = (output / f"writes-{name}").read_text().replace("\0", "").split()
        return [node for node, _ in itertools.groupby(lines)]

    cluster.undo.callback(wait_for, lambda: all(cluster.nodes().values()))
    cluster.undo.callback(cluster, "drain", "node3", "--undo", *LAB)
    cluster.damage("node3", "systemctl stop kubelet", undo="systemctl start kubelet")
    wait_for(lambda: not cluster.nodes()["node3"])
    cluster("drain", "node3", "--yes", *LAB)
    wait_for(lambda: all(len(writers(f"{role}-0")) > 1 for role in PAIR))
    (output / "go").touch()

    assert final(cluster, run, *LAB)["state"] == "succeeded"
    assert [writers(f"{role}-0")[:-1] for role in PAIR] == [["node3"]] * 2
    assert not list(output.glob("saved-*"))
