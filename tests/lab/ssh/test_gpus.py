"""NVIDIA cards over real SSH, sudo and Docker. The cards are the stand-in's."""

import json
from pathlib import Path

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.lab import states
from tests.lab.runs import ON_HOSTS
from tests.nvidia_hosts import STAND_IN

RESERVING = (*ON_HOSTS, "--set", "trainops_reserve_gpus=true")
INSTALL = f"""cd /usr/local/bin
cat >nvidia-smi <<'END'\n{STAND_IN.read_text()}END
chmod +x nvidia-smi && ln -sf nvidia-smi dmesg && ln -sf nvidia-smi nvidia-stand-in"""
REMOVE = "cd /usr/local/bin && rm -rf nvidia-smi dmesg nvidia-stand-in /var/lib/nvidia-stand-in"
HOOK = "/usr/local/bin/nvidia-container-runtime-hook"
RESTART = "systemctl reset-failed docker; systemctl restart docker"
SHOW = """
    names = ("CUDA_VISIBLE_DEVICES", "NVIDIA_VISIBLE_DEVICES")
    save(me, json.dumps([os.environ.get(name) for name in names])); save()
"""


@pytest.fixture
def gpus(lab):
    """node2 and node3 have two cards each. No group says so, so they are found by asking."""
    states.reach(lab, states.NPU)
    query = "nvidia-smi --query-gpu=uuid --format=csv,noheader"
    for host in ("node2", "node3"):
        lab.damage(host, INSTALL, undo=REMOVE)
    return {host: lab.on(host, query).split() for host in ("node2", "node3")}


def seen(run):
    files = Path(run["output_dir"]).glob("*-[0-9]")
    return {path.name: json.loads(path.read_text()) for path in files}


def test_a_run_avoids_a_card_with_an_xid_and_holds_the_others_after_its_deploy(lab, gpus):
    lab.on("node2", "nvidia-stand-in dmesg=denied xid.0=79")
    script = 'print(me, "has", os.environ["CUDA_VISIBLE_DEVICES"]); wait("never")'
    first = script_job(lab, script, "first", replicas={"worker": 3}, resources={"gpu": 1})
    second = script_job(lab, SHOW, "second", resources={"gpu": 1})

    run = lab.json("deploy", *RESERVING, "--job", first, "--detach")
    lab.undo.callback(lab, "stop", run["id"], "--env", "lab")
    for n, uuid in enumerate([gpus["node2"][1], *gpus["node3"]]):
        line = f"worker-{n} has {uuid}"
        wait_for(lambda line=line: line in lab("logs", run["id"], "--env", "lab").stdout)
    refusal = lab("deploy", *RESERVING, "--job", second, status=2).stderr

    assert "node2: 0 Critical (the kernel's log has Xid 79" in refusal
    assert f"node3: 0,1 taken by run {run['id']}" in refusal


def test_docker_is_asked_for_only_the_runs_cards(lab, gpus):
    # With this program on its PATH, Docker takes --gpus, and names the cards in the variable.
    script = f"printf '#!/bin/sh\\ncat >/dev/null\\n' >{HOOK}; chmod +x {HOOK}; {RESTART}"
    lab.damage("node2", script, undo=f"rm {HOOK}; {RESTART}")
    keys = {"replicas": {"chief": 1, "worker": 2}, "resources": {"worker": {"gpu": 1}}}
    job = script_job(lab, SHOW, **keys)

    run = lab.json("deploy", *RESERVING, "--set", "trainops_docker=true", "--job", job)

    (one, other), both = gpus["node2"], ",".join(gpus["node2"])
    assert seen(run) == {"chief-0": ["", both], "worker-0": [one, both], "worker-1": [other, both]}
