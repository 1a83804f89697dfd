"""TFJobs, with the operator's real definition and a stand-in for the operator itself."""

import json
import os
from pathlib import Path

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.lab.lab import KUBECONFIG
from tests.lab.runs import active_pods, deploy
from tests.tfjob_controller import StandInController

REFERENCE = os.environ.get("TRAINOPS_REFERENCE")
pytestmark = pytest.mark.skipif(
    not REFERENCE, reason="TRAINOPS_REFERENCE is not set, and the TFJob definition is in its tfjob/"
)

DEFINITION = "customresourcedefinition/tfjobs.kubeflow.org"
ROLES = {"chief": 1, "worker": 1, "ps": 1}
# As PID 1, a shell ignores SIGTERM.
QUICK_TO_KILL = {"terminationGracePeriodSeconds": 1}


@pytest.fixture
def operator(cluster):
    """The lab with the definition, which must not stay: later deploys would make TFJobs."""
    file = Path(REFERENCE, "tfjob/kubeflow.org_tfjobs.yaml")
    cluster.kubectl("apply", "--server-side", f"--filename={file}")
    kubectl = ["kubectl", f"--kubeconfig={KUBECONFIG}", f"--cache-dir={cluster.folder}/operator"]
    try:
        wait_for(lambda: "kubeflow.org/v1" in cluster.kubectl("api-versions").split())
        with StandInController([*kubectl, "--namespace=trainops"], cluster.env):
            yield cluster
    finally:
        remove_definition(cluster)


def remove_definition(lab):
    """With all that its TFJobs left: the garbage collector is slow to learn of a new kind."""
    tfjobs = json.loads(lab.kubectl("get", "tfjobs", "-ntrainops", "-ojson"))["items"]
    lab.kubectl("delete", DEFINITION)
    for tfjob in tfjobs:
        name = tfjob["metadata"]["name"]
        made = f"--selector=training.kubeflow.org/job-name={name}"
        lab.kubectl("delete", "pods,services", "-ntrainops", made)
        lab.kubectl("delete", "configmaps", "-ntrainops", f"--selector=trainops/run={name}")


def busybox_tfjob(lab, name, **scripts):
    def replica(script):
        image = "10.213.0.1:5000/lab/busybox:stable"
        container = {"name": "tensorflow", "image": image, "command": ["sh", "-c", script]}
        pod = {"containers": [container], "imagePullSecrets": [{"name": "trainops-registry"}]}
        return {"replicas": 1, "restartPolicy": "Never", "template": {"spec": pod | QUICK_TO_KILL}}

    specs = {role: replica(script) for role, script in scripts.items()}
    spec = {"runPolicy": {"cleanPodPolicy": "Running"}, "tfReplicaSpecs": specs}
    tfjob = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": {"name": name}}
    return lab.write(name, {"tfjob.json": json.dumps(tfjob | {"spec": spec})}) / "tfjob.json"


def test_our_tfjob_validates_strictly_and_deploy_chooses_it(operator):
    script = """
        import socket
        if me == "ps-0":
            time.sleep(900)
        host = json.loads(os.environ["TF_CONFIG"])["cluster"]["ps"][0].partition(":")[0]
        for _ in range(60):
            try:
                save("model" if me == "chief-0" else me, host + " " + socket.gethostbyname(host))
                break
            except socket.gaierror:
                time.sleep(1)
    """
    job, out = script_job(operator, script, replicas=ROLES), operator.folder / "rendered"
    form = ("--set", "trainops_manifests=tfjob")
    operator("render", "--env", "lab", "--job", job, "--out", out, *form)
    strictly = ("--dry-run=server", "--validate=strict", f"--filename={out}/manifests.yml")
    assert "tfjob.kubeflow.org/" in operator.kubectl("apply", *strictly)

    run = deploy(operator, job)
    assert (run["state"], run["form"]) == ("succeeded", "tfjob")
    host, address = Path(run["output_dir"], "model").read_text().split()
    assert host == f"{run['id']}-ps-0.trainops.svc"
    assert address.startswith("10.214.")
    assert active_pods(operator, f"--selector=trainops/run={run['id']}") == []


def test_apply_follows_a_tfjob_to_success_and_will_not_pretend_to_rerun_it(operator):
    file = busybox_tfjob(
        operator, "fine", Chief='echo "$TF_CONFIG"; sleep 8; echo done', PS="echo up; sleep 900"
    )
    done = operator("apply", file, "--env", "lab")
    assert "fine-ps-0.trainops.svc:2222" in done.stderr
    assert done.stderr.count("chief-0 | done\n") == done.stderr.count("ps-0 | up\n") == 1
    assert "only the operator's word" in done.stdout
    wait_for(lambda: not active_pods(operator, "--selector=training.kubeflow.org/job-name=fine"))
    assert "has already finished" in operator("apply", file, "--env", "lab", status=2).stderr


def test_apply_explains_a_tfjob_that_fails(operator):
    file = busybox_tfjob(operator, "broken", Chief="sleep 900", Worker="echo bad batch; exit 7")
    ended = operator.json("apply", file, "--env", "lab", status=1)
    assert (ended["state"], ended["reason_code"]) == ("failed", "replica_failed")
    assert ended["reason"] == "worker-0 exited with status 7"
    assert ended["last_lines"] == ["bad batch"]
