"""A playbook moves the runs that its work would end, or names them and refuses."""

from uuid import uuid4

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.lab import states
from tests.lab.npu.hosts import boots, release
from tests.lab.runs import NAS, wait_for_file

GOES_ON = """
    if not (out / "checkpoint").exists():
        save("checkpoint")
        wait("never")
    save()
"""
BOUND = r"[Unit]\nBindsTo=containerd.service\n"
RELOAD = "systemctl daemon-reload"


def start(lab, env, script, *words):
    lab.env["LOGNAME"], name = "ann", f"heed-{uuid4().hex[:6]}"
    job = script_job(lab, script, retries=0)
    lab("deploy", "--env", env, "--job", job, "--name", name, "--detach", *words)
    lab.env["LOGNAME"] = "bob"
    return name


def start_on_node3(lab):
    lab.kubectl("cordon", "node1", "node2")
    run = start(lab, "lab", GOES_ON)
    wait_for_file(run, "checkpoint")
    lab.kubectl("uncordon", "node1", "node2")
    return run


def play(lab, words, status=0):
    return " ".join(lab.shell(f"ansible-playbook {words}", status).split())


@pytest.mark.changes_hosts
def test_a_restore_and_a_reset_name_a_run_and_retiring_its_node_moves_it(cluster):
    lab = cluster
    run = start_on_node3(lab)

    restore = "-i inventory/lab playbooks/etcd_restore.yml -e control_plane_snapshot=none"
    assert f"restoring etcd would end the run {run} of ann" in play(lab, restore, 2)
    assert f"would end the run {run} of ann" in play(lab, "-i inventory/lab playbooks/reset.yml", 2)
    assert f"{run} of ann on node3" in lab("reset", "--env", "lab", status=2).stderr

    groups = {"control_plane": ["node1"], "workers": ["node2"], "retired": ["node3"]}
    lab("bootstrap", "--env", lab.variant(groups), "--tags", "kubernetes")
    wait_for((NAS / "runs" / run / "output/model").exists, seconds=300)
    wait_for(lambda: lab.json("status", run, "--env", "lab")["state"] == "succeeded")


@pytest.mark.changes_hosts
def test_a_run_over_ssh_with_no_cards_stops_a_docker_restart_and_a_reboot(lab):
    states.reach(lab, states.NPU)
    groups = {"npu": ["node2"]}
    hosts = {"trainops_runner": "hosts", "trainops_docker": True, "npu_host_number": 2}
    run = start(lab, lab.variant(groups, **hosts), 'wait("never")')
    wait_for(lambda: run in lab.on("node2", "docker ps"))

    changed = lab.variant(groups, **hosts, docker_config={"labels": ["site=new"]})
    said = play(lab, f"-i {changed} playbooks/trainers.yml --tags docker", 2)
    assert f"restarting docker would end the run {run} of ann" in said

    older = {"npu_installers": release("older"), "npu_allow_upgrade": True}
    env, before = lab.variant(groups, **hosts, **older), boots(lab)
    words = f"-i {env} playbooks/npu.yml --tags npu_driver"
    assert f"a reboot would end the run {run} of ann" in play(lab, words, 2)
    assert lab.json("status", run, "--env", env)["state"] == "running"

    assert f"a reboot ends the run {run}" in play(lab, f"{words} -e preflight_may_end_runs=true")
    assert boots(lab)[1] != before[1]


@pytest.mark.changes_hosts
def test_containerd_is_restarted_under_a_run_unless_docker_would_restart_with_it(lab):
    states.reach(lab, states.NPU)
    hosts = {"trainops_runner": "hosts", "trainops_docker": True, "npu_host_number": 2}
    run = start(lab, lab.variant({"npu": ["node2"]}, **hosts), 'wait("never")')
    wait_for(lambda: run in lab.on("node2", "docker ps"))
    env = lab.variant({"control_plane": ["node2"], "npu": ["node2"]}, **hosts)
    words = f"-i {env} playbooks/hosts.yml --tags containerd"

    drop_in = "/etc/systemd/system/docker.service.d/site.conf"
    lab.on("node2", f"mkdir -p $(dirname {drop_in}); printf '{BOUND}' >{drop_in}; {RELOAD}")
    assert f"restarting containerd would end the run {run} of ann" in play(lab, words, 2)

    lab.on("node2", f"rm {drop_in}; {RELOAD}")
    started = "systemctl show --value --property=MainPID containerd"
    before = lab.on("node2", started)
    play(lab, words)
    assert lab.on("node2", started) != before
    assert lab.json("status", run, "--env", env)["state"] == "running"


@pytest.mark.changes_hosts
def test_a_run_in_the_cluster_moves_before_its_node_reboots_for_new_firmware(cluster):
    lab = cluster
    run = start_on_node3(lab)

    groups = {"control_plane": ["node1"], "workers": ["node2", "node3"], "npu": ["node3"]}
    env = lab.variant(groups, npu_installers=release("current", "driver", "firmware"))
    before = boots(lab)
    play(lab, f"-i {env} playbooks/npu.yml --tags npu_driver")
    assert boots(lab)[2] != before[2]
    assert lab.kubectl("get", "nodes", "-ojsonpath={..unschedulable}") == ""
    wait_for(lambda: lab.json("status", run, "--env", "lab")["state"] == "succeeded", seconds=300)
