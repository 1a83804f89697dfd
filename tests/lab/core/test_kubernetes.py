"""Bare hosts to a model on Kubernetes in one command, and the daily work on that cluster."""

import json
import re
from pathlib import Path
from uuid import uuid4

import pytest

from tests.integration.jobs import script_job
from tests.lab import states
from tests.lab.lab import Lab
from tests.lab.runs import NAS, active_pods, deploy, detach, stages, wait_for_file, wait_for_log
from trainops.lab import layout

FIRST_STAGES = dict.fromkeys(
    ("check", "hosts", "cluster", "image", "data", "run", "collect"), "ran"
)
REPEATED_STAGES = FIRST_STAGES | dict.fromkeys(("hosts", "image", "data"), "skipped")


@pytest.fixture
def new_lab():
    """With no image of a job in its registry."""
    states.start_lab()


def test_one_deploy_takes_bare_hosts_to_the_examples_model(new_lab, bare):
    assert bare.on("node1", "command -v containerd docker kubeadm || true") == ""
    states.forget()

    run = bare.json("deploy", "--env", "lab")

    assert (run["state"], run["replicas"]) == ("succeeded", 4)
    assert run["metrics"]["auc"] >= 0.91
    model = Path(run["output_dir"], run["models"][0])
    assert (model.name, model.stat().st_size > 0) == ("saved_model.pb", True)
    assert (NAS / "latest/easyrec").resolve() == NAS / "runs" / run["id"] / "output"
    assert run["output_uri"] == f"s3://runs/lab/runs/{run['id']}/output/"
    assert list(stages(run).items()) == list(FIRST_STAGES.items())
    assert bare.nodes() == dict.fromkeys(layout.HOSTS, True)
    pods = json.loads(bare.kubectl("get", "pods", "-ntrainops", "-ojson"))["items"]
    assert len({pod["spec"]["nodeName"] for pod in pods}) > 1
    assert active_pods(bare) == []
    states.remember(states.CLUSTER)


def test_a_repeated_deploy_skips_the_hosts_the_image_and_the_data(cluster):
    job = script_job(cluster, "save()")
    first, second = deploy(cluster, job), deploy(cluster, job)

    assert (first["id"] != second["id"], second["state"]) == (True, "succeeded")
    assert list(stages(second).items()) == list(REPEATED_STAGES.items())


def test_verify_passes(cluster):
    pods = ("get", "pods", "--namespace=trainops", "-oname")
    earlier = set(cluster.kubectl(*pods).split())
    assert "checks of inventory/lab passed" in cluster.follow("operate/runbook.md", "verify")
    assert set(cluster.kubectl(*pods).split()) <= earlier


def test_a_second_run_changes_nothing_in_check_mode_or_for_real(cluster):
    said = cluster.follow("operate/runbook.md", "bootstrap")
    assert re.findall(r"node\d +: ok=\d+ +changed=(\d+)", said) == ["0"] * 6


def test_a_colleague_stops_one_of_two_runs_and_resumes_it(cluster, tmp_path_factory):
    script = """
        def on_stop(*_):
            time.sleep(1); save("checkpoint", "step 7"); sys.exit(0)
        if (out / "checkpoint").exists():
            save(text=(out / "checkpoint").read_text())
        else:
            signal.signal(signal.SIGTERM, on_stop); save("begun"); wait("go"); save()
        """
    job = script_job(cluster, script)
    first, second = (detach(cluster, "--job", job, "--set", f"args.n={n}") for n in (1, 2))
    assert detach(cluster, "--job", job, "--set", "args.n=1") == first != second
    wait_for_file(first, "begun"), wait_for_file(second, "begun")

    colleague = Lab(tmp_path_factory.mktemp("colleague"))
    listed = colleague.json("runs", "--env", "lab", "--limit", "2")
    assert [(run["id"], run["state"]) for run in listed] == [
        (second, "running"),
        (first, "running"),
    ]
    assert colleague.json("stop", first, "--env", "lab")["state"] == "stopped"
    (NAS / "runs" / second / "output/go").touch()
    resumed = colleague.json("resume", first, "--env", "lab", "--set", "resources.memory=300Mi")
    assert Path(resumed["output_dir"], "model").read_text() == "step 7"
    assert "300Mi" in cluster.kubectl("get", "job", "-ntrainops", f"{first}-r2-chief", "-oyaml")
    assert cluster.json("status", second, "--env", "lab")["state"] == "succeeded"


def test_the_playbooks_and_rendered_files_work_without_invoke(cluster):
    job = script_job(cluster, f"save(text='{uuid4()}')")
    playbook = f"ansible-playbook -i inventory/lab -e trainops_job={job} playbooks"
    assert "changed=1" in cluster.shell(f"{playbook}/image.yml")
    assert "state: succeeded" in cluster.shell(f"{playbook}/train.yml")
    name, manifests = f"by-hand-{uuid4().hex[:6]}", f"--filename={cluster.folder}/manifests.yml"
    cluster("render", "--env", "lab", "--job", job, "--name", name, "--out", cluster.folder)
    cluster.undo.callback(cluster.kubectl, "delete", manifests, "--ignore-not-found")
    cluster.kubectl("apply", "--validate=strict", manifests)
    wait_for_log(name, "supervisor", "succeeded")
