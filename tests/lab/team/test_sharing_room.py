"""Users who compete for room, drain a node, or lose one. No run is lost."""

import json

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import final, script_job
from tests.lab.lab import Lab
from tests.lab.runs import DEBIAN, NAS, active_pods, detach, pod_of, wait_for_file, wait_for_log
from trainops.config.environment import open_environment
from trainops.lab import hosts, layout, services
from trainops.operations.lookup import open_run

RUNBOOK = "operate/runbook.md"
LAB = ("--env", "lab")
SAVES_ON_SIGTERM = """
    def on_stop(*_):
        time.sleep(2); save("checkpoint-" + me); sys.exit(1)
    signal.signal(signal.SIGTERM, on_stop)
    print("step=7 loss=0.5", flush=True); save("begun-" + me); wait("go")
    if me == "chief-0":
        save()
"""


@pytest.fixture
def carol(cluster):
    """Another user, on a machine of her own."""
    carol = Lab(cluster.folder / "carol")
    carol.env["LOGNAME"] = "carol"
    cluster.env["LOGNAME"] = "alice"
    return carol


def begun(lab, name, *words, **keys):
    run = detach(lab, "--job", script_job(lab, SAVES_ON_SIGTERM, name, **keys), *words)
    wait_for_file(run, "begun-chief-0")
    # The kubelet reports a pod some time after its start.
    pod = pod_of(lab, run, "chief")
    lab.kubectl("wait", "-ntrainops", pod, "--for=condition=Ready", "--timeout=5m")
    return run


def finish(lab, run):
    (NAS / "runs" / run / "output/go").touch()
    return final(lab, run, *LAB)


def node_of(lab, run):
    return lab.kubectl(
        "get", "-ntrainops", pod_of(lab, run, "chief"), "-ojsonpath={.spec.nodeName}"
    )


def give_cards(lab, count):
    """Advertise GPUs on node2, as a device plugin would."""
    status = {part: {"nvidia.com/gpu": count} for part in ("capacity", "allocatable")}
    patch = f"--patch={json.dumps({'status': status})}"
    lab.kubectl("patch", "node", "node2", "--subresource=status", "--type=merge", patch)


def test_a_drained_run_with_no_retries_waits_for_room_while_a_colleague_looks(cluster, carol):
    run = begun(cluster, "moved", replicas={"chief": 1, "worker": 1})
    wait_for_file(run, "begun-worker-0")
    node = node_of(cluster, run)
    cluster.undo.callback(cluster.kubectl, "uncordon", *layout.HOSTS)
    cluster.kubectl("cordon", *layout.HOSTS)

    assert run in cluster.follow(RUNBOOK, "drain", NODE=node)
    wait_for(lambda: carol.json("status", run, *LAB)["reason_code"] == "no_room")
    (waiting,) = carol.json("top", *LAB)["waiting"]
    seen = carol.json("runs", *LAB, "--limit", "1")[0]
    cluster.follow(RUNBOOK, "undrain", NODE=node)
    wait_for_log(run, "supervisor", "attempt 2: ")

    assert (waiting["id"], waiting["user"]) == (run, "alice")
    assert (seen["state"], seen["global_step"]) == ("running", 7)
    assert len(list((NAS / "runs" / run / "output").glob("checkpoint-*"))) == 2
    assert finish(cluster, run)["state"] == "succeeded"


def test_a_look_goes_on_when_a_drain_evicts_its_storage_pod(cluster, monkeypatch):
    run = begun(cluster, "watched")
    monkeypatch.setenv("PATH", cluster.env["PATH"])
    monkeypatch.setenv("TRAINOPS_HOME", cluster.env["TRAINOPS_HOME"])
    with open_run(open_environment("lab"), run) as (runner, record):
        runner.observe(record)
        evicted = runner.storage_pod(record).pod
        cluster.kubectl("delete", "pod", "-ntrainops", evicted)

        assert runner.observe(record).state == "running"
        assert runner.storage_pod(record).pod not in (None, evicted)
    assert finish(cluster, run)["state"] == "succeeded"


def test_a_second_user_is_told_who_has_the_cards_and_waits_for_them(cluster, carol):
    cluster.undo.callback(give_cards, cluster, None)
    give_cards(cluster, "1")
    card = {"resources": {"gpu": 1}, "base_image": DEBIAN}
    held = begun(cluster, "holder", **card)
    job = script_job(carol, "save()", "second", **card)

    refused = carol("deploy", *LAB, "--job", job, status=2)
    second = carol.start("deploy", *LAB, "--job", job, "--wait", "--json")
    assert any(
        "no node to run on" in line and f"alice's run {held}" in line for line in second.stderr
    )
    shown = carol.follow(RUNBOOK, "top")
    carol("stop", held, *LAB)

    assert f"held by alice's run {held}" in refused.stderr
    assert ["node2", "ready", "1/1"] in [line.split()[:3] for line in shown.splitlines()]
    assert json.loads(second.communicate()[0])["state"] == "succeeded"
    assert cluster.json("status", held, *LAB)["stopped_by"] == "carol"


def test_two_half_started_runs_do_not_block_each_other(cluster):
    cluster.undo.callback(give_cards, cluster, None)
    keys = {"resources": {"gpu": 1}, "base_image": DEBIAN, "replicas": {"chief": 1, "worker": 1}}

    def start(name, **more):
        job = script_job(cluster, "save(me); me == 'chief-0' and save()", name, **keys, **more)
        return detach(cluster, "--job", job, "--wait", "--set=trainops_autoscaled=true")

    def holders():
        top = cluster.json("top", *LAB)
        return {run["id"]: run["holds"]["cards"] for run in top["runs"] + top["waiting"]}

    first, second = start("first"), start("second", priority="high")
    give_cards(cluster, "1")
    wait_for(lambda: holders() == {first: 0, second: 1})
    # The scheduler would now give the next card to the same run, so its pod is put aside.
    (pending,) = active_pods(
        cluster, f"--selector=trainops/run={second}", "--field-selector=spec.nodeName="
    )
    cluster.kubectl("delete", "-ntrainops", pending)
    give_cards(cluster, "2")
    wait_for(lambda: holders() == {first: 1, second: 1})

    for run in (first, second):  # With nobody watching.
        wait_for((NAS / "runs" / run / "launches/1/announcement.json").exists, seconds=900)
    ended = [final(cluster, run, *LAB) for run in (first, second)]
    assert [(run["state"], run["attempts"]) for run in ended] == [("succeeded", 1)] * 2


def test_with_a_full_quota_a_run_is_listed_read_and_stopped_in_its_own_time(cluster, carol):
    run = begun(cluster, "crowded")
    wait_for(lambda: len(active_pods(cluster)) == 1)
    cluster.undo.callback(cluster.kubectl, "delete", "quota", "full", "-ntrainops")
    cluster.kubectl("create", "quota", "full", "-ntrainops", "--hard=pods=1")

    (listed,) = carol.json("runs", *LAB, "--limit", "1")
    logs = carol("logs", run, *LAB).stdout
    stopped = carol.json("stop", run, *LAB)

    assert (listed["state"], listed["reason"], "step=7" in logs) == ("running", None, True)
    assert (stopped["state"], stopped["stopped_by"]) == ("stopped", "carol")
    assert (NAS / "runs" / run / "output/checkpoint-chief-0").exists()


@pytest.mark.changes_hosts
def test_a_dead_node_stops_no_deploy_and_its_run_goes_on_elsewhere(cluster, carol):
    cluster.kubectl("cordon", "node1", "node2")
    run = begun(cluster, "stranded", retries=1)
    cluster.kubectl("uncordon", "node1", "node2")
    services.docker("kill", "node3")
    wait_for(lambda: not cluster.nodes()["node3"])

    other = cluster.json("deploy", *LAB, "--job", script_job(cluster, "save()", "other"))
    seen = carol.json("status", run, *LAB)
    cluster.follow(RUNBOOK, "dead", NODE="node3", typing="y\n")
    wait_for_log(run, "supervisor", "attempt 2: ")

    assert (other["state"], "node3" in " ".join(other["warnings"])) == ("succeeded", True)
    assert (seen["state"], seen["reason_code"]) == ("running", "node_down")
    assert finish(cluster, run)["state"] == "succeeded"
    hosts.start()
    cluster.follow(RUNBOOK, "undrain", NODE="node3")
    wait_for(lambda: all(cluster.nodes().values()))
