"""What needs Docker, the import test, and pulling early."""

import json
from pathlib import Path
from uuid import uuid4

from tests.integration.jobs import script_job
from tests.lab.runs import DEBIAN, NO_SSL, active_pods, deploy, engine_only_base, stages
from trainops.lab import layout, services

THREE = {"worker": 3}


def test_a_base_that_only_the_engine_has_is_used_and_tried_once(cluster):
    job = script_job(
        cluster, "save(text=open('/name').read())", base_image=(base := engine_only_base())
    )
    first = deploy(cluster, job)
    (job / "edit.py").touch()
    second = deploy(cluster, job)
    assert Path(first["output_dir"], "model").read_text().strip() == base
    assert [stages(run)["data"] for run in (first, second)] == ["ran", "skipped"]


def test_a_failed_import_starts_no_replica(cluster):
    job = script_job(cluster, "save()", "broken", python="3.7", base_image=engine_only_base(NO_SSL))
    for _ in range(2):
        said = cluster("deploy", "--env", "lab", "--job", job, status=1).stderr
        assert "`import ssl` fails in it" in said
        assert "import of _ssl halted" in said
    assert cluster.json("runs", "--env", "lab", "--job", "broken") == []
    assert active_pods(cluster) == []


def test_every_node_pulls_new_dependencies_during_the_data_stage(cluster):
    run = deploy(
        cluster, script_job(cluster, "save()", base_image=engine_only_base(), replicas=THREE)
    )
    events = json.loads(cluster.kubectl("get", "events", "-ntrainops", "-ojson"))["items"]
    pulls = [e for e in events if e["reason"] == "Pulling" and run["image"] in e["message"]]
    early = [e for e in pulls if e["involvedObject"]["name"].startswith("trainops-")]
    assert sorted(event["source"]["host"] for event in early) == sorted(layout.HOSTS)
    assert cluster.kubectl("get", "pods", "-ntrainops", "--selector=trainops/pull", "-oname") == ""


def test_one_replica_goes_to_the_node_that_has_its_image(cluster):
    run = deploy(cluster, script_job(cluster, f"save(text='{uuid4()}')"))
    events = json.loads(cluster.kubectl("get", "events", "-ntrainops", "-ojson"))["items"]
    assert sum(e["reason"] == "Pulling" and run["image"] in e["message"] for e in events) == 1


def test_a_jobs_own_dockerfile_is_built_with_buildkit(cluster):
    job = script_job(cluster, "save()", dockerfile="Dockerfile")
    steps = "COPY --chmod=0741 train.py /one\nRUN --mount=target=/job cp /job/train.py /two\n"
    (job / "Dockerfile").write_text(f"FROM {DEBIAN}\nENV NEW={uuid4()}\n{steps}")
    image = cluster.json("push", "--env", "lab", "--job", job)["image"]
    services.docker("pull", image)
    script = "cmp /one /two && cmp /one /data/train.py && stat -c %a /one"
    said = services.docker("run", "--rm", "--network=none", image, "sh", "-c", script)
    assert said.strip() == "741"
