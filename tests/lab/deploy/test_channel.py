"""The control channel between pods, and pods whose supervisor has none."""

import json
import subprocess
from pathlib import Path

from tests.conftest import ROOT
from tests.integration.jobs import script_job
from tests.lab.runs import NAS, active_pods, deploy, detach, pod_of, wait_for_file
from trainops.lab import layout

PAIR = {"chief": 1, "worker": 1}
RELEASE = "653a5ba"
GOES_ON = """
    def on_stop(*_):
        save("checkpoint-" + me); sys.exit(0)
    if not (out / ("checkpoint-" + me)).exists():
        signal.signal(signal.SIGTERM, on_stop); save(me); time.sleep(900)
    if me == "chief-0":
        save()
"""


def test_the_others_find_a_lead_whose_pod_was_replaced(cluster):
    run = detach(cluster, "--job", script_job(cluster, GOES_ON, replicas=PAIR, retries=1))
    wait_for_file(run, "chief-0"), wait_for_file(run, "worker-0")

    cluster.kubectl("delete", "-ntrainops", pod_of(cluster, run, "chief"))
    cluster("logs", run, "--env", "lab", "--follow")

    ended = cluster.json("status", run, "--env", "lab")
    assert (ended["state"], ended["attempts"]) == ("succeeded", 2)


def test_a_policy_that_blocks_the_channel_is_named(cluster):
    """The lab's pod network enforces no policy, so a rule on each node does that."""
    rule = "PREROUTING --table raw --protocol tcp --dport 22220 --jump DROP"
    for host in layout.HOSTS:
        cluster.damage(host, f"iptables --insert {rule}", undo=f"iptables --delete {rule}")
    policy = {"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "spec": {}}
    text = json.dumps(policy | {"metadata": {"name": "deny-all", "namespace": "trainops"}})
    file = f"--filename={cluster.write('policy', {'policy.json': text})}"
    cluster.undo.callback(cluster.kubectl, "delete", file)
    cluster.kubectl("apply", file)

    run = deploy(cluster, script_job(cluster, "save()", replicas=PAIR, retries=1), status=1)

    assert (run["reason_code"], run["failed_in"]) == ("channel_blocked", "worker-0")
    assert ":22220" in run["reason"]
    assert "NetworkPolicy deny-all" in run["reason"]
    assert active_pods(cluster) == []


def test_a_run_of_the_released_supervisor_is_followed_stopped_and_resumed(cluster):
    job = script_job(cluster, GOES_ON, replicas=PAIR)
    released = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "runtime"])
    subprocess.run(["tar", "-x", "-C", job], input=released, check=True)
    variable = {"name": "PYTHONPATH", "value": "/data/runtime"}
    patch = {"spec": {"containers": [{"name": "tensorflow", "env": [variable]}]}}
    run = detach(cluster, "--job", job, "--set", f"trainops_pod_patch={json.dumps(patch)}")
    wait_for_file(run, "chief-0"), wait_for_file(run, "worker-0")

    assert cluster.json("status", run, "--env", "lab")["state"] == "running"
    assert cluster.json("stop", run, "--env", "lab")["state"] == "stopped"
    resumed = cluster.json("resume", run, "--env", "lab")

    assert Path(resumed["output_dir"], "model").exists()
    for launch in (1, 2):
        assert "beat" in json.loads((NAS / f"runs/{run}/launches/{launch}/order.json").read_text())
