"""A namespace as a careful administrator leaves it: Pod Security, a quota and a LimitRange."""

import json
from pathlib import Path
from uuid import uuid4

import pytest

from tests.integration.jobs import script_job
from tests.lab.runs import deploy, wait_for_log

LABEL = "pod-security.kubernetes.io/enforce"
RULES = """
apiVersion: v1
kind: ResourceQuota
metadata: {name: team}
spec:
  hard: {limits.cpu: "2", limits.memory: 1200Mi, requests.cpu: "2", pods: "6"}
---
apiVersion: v1
kind: LimitRange
metadata: {name: team}
spec:
  limits:
    - type: Container
      min: {cpu: 50m, memory: 16Mi}
      max: {cpu: 800m, memory: 512Mi}
      default: {cpu: 200m, memory: 128Mi}
"""
SCRIPT = """
    Path(me + ".scratch").write_text("in the working folder")
    (Path.home() / ".cache").mkdir()
    rows = Path(os.environ["TRAINOPS_INPUT_ROWS"]).read_text()
    no_more = "NoNewPrivs:\\t1" in Path("/proc/self/status").read_text()
    save(me)
    wait("chief-0"), wait("worker-0")
    if me == "chief-0":
        save(text=[os.getuid(), no_more, rows])
"""


@pytest.fixture
def restricted(cluster):
    rules = ("--namespace=trainops", f"--filename={cluster.write('rules', {'a.yml': RULES})}")
    cluster.undo.callback(cluster.kubectl, "delete", *rules)
    cluster.undo.callback(cluster.kubectl, "label", "namespace", "trainops", f"{LABEL}-")
    cluster.kubectl("apply", *rules)
    cluster.kubectl("label", "namespace", "trainops", f"{LABEL}=restricted")
    cluster.kubectl("wait", "-ntrainops", "quota/team", "--for=jsonpath={.status.hard.pods}=6")
    return cluster


def test_a_job_trains_and_is_promoted_and_verify_passes(restricted):
    keys = {"replicas": {"chief": 1, "worker": 1}, "resources": {"cpu": "600m", "memory": "300Mi"}}
    job = script_job(restricted, SCRIPT, inputs={"rows": "rows.csv"}, **keys)
    (job / "rows.csv").write_text("1,2")
    (job / "train.py").chmod(0o600)

    run = deploy(restricted, job)

    assert Path(run["output_dir"], "model").read_text() == str([65534, True, "1,2"])
    restricted("promote", run["id"], "--env", "lab", "--force")
    restricted("verify", "--env", "lab", "--only", "shared_storage")


def test_the_rule_that_refuses_a_job_is_named_before_the_build(restricted):
    job = script_job(restricted, "save()", resources={"cpu": "100m", "memory": "600Mi"})
    as_root = ("--set", "trainops_non_root=false", "--set", "resources.memory=100Mi")

    assert "maximum memory usage" in json.dumps(deploy(restricted, job, status=2)["findings"])
    assert "trainops_non_root" in json.dumps(deploy(restricted, job, *as_root, status=2))


def test_rendered_manifests_of_several_replicas_train_there(restricted):
    script = "save(me); wait('chief-0'); wait('worker-0'); me == 'chief-0' and save()"
    job = script_job(restricted, script, replicas={"chief": 1, "worker": 1})
    name, manifests = f"by-hand-{uuid4().hex[:6]}", f"--filename={restricted.folder}/manifests.yml"
    restricted("push", "--env", "lab", "--job", job)
    restricted("render", "--env", "lab", "--job", job, "--name", name, "--out", restricted.folder)
    restricted.undo.callback(restricted.kubectl, "delete", manifests, "--cascade=foreground")

    restricted.kubectl("apply", "--validate=strict", manifests)

    wait_for_log(name, "supervisor", "succeeded")
