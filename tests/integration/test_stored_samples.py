"""Files that the released version wrote. kubernetes/test_records.py opens its cluster record."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from trainops.images.lock import read_lock, this_platform

SAMPLES = ROOT / "tests/fixtures/format-1"


def test_a_released_lock_opens_whole():
    path = SAMPLES / "job/job.lock"

    assert json.loads(path.read_text()).items() <= read_lock(path).model_dump().items()


@pytest.mark.skipif(this_platform() != "linux-64", reason="the sample pins linux-64")
def test_a_job_trains_with_its_released_lock_unchanged(cli):
    job = shutil.copytree(SAMPLES / "job", cli.folder / "job")

    run = cli.json("deploy", "--job", job)

    assert Path(run["output_dir"], "model").read_text() == "1.17.0"
    assert (job / "job.lock").read_bytes() == (SAMPLES / "job/job.lock").read_bytes()


def test_a_released_record_on_a_host_is_listed_and_shown_whole(cli):
    shutil.copytree(SAMPLES / "hosts", cli.folder / "work/site")
    hosts = f"server ansible_connection=local\n[all:vars]\ntrainops_work_dir={cli.folder}/work\n"
    env = ("--env", cli.write("site", {"hosts": hosts}))
    stored = json.loads((SAMPLES / "hosts/runs/nightly/run.json").read_text())

    (listed,) = cli.json("runs", *env)
    shown = cli.json("status", "last", *env)

    assert (listed["id"], listed["state"]) == ("nightly", "succeeded")
    assert stored.items() <= shown.items()
    assert "supervisor | succeeded" in cli("logs", "nightly", *env).stdout


@pytest.mark.parametrize(("number", "workers"), [(1, 1), (2, 56)])
def test_the_supervisors_run_a_released_plan(tmp_path, number, workers):
    text = (SAMPLES / f"plans/format-{number}.json").read_text()
    stored = json.loads(text)
    run = tmp_path / "runs/nightly"
    mounts = {
        '"/data"': f'"{SAMPLES}/plans"',
        '"/data/': f'"{run}/',
        '"/trainops/': f'"{tmp_path}/',
    }
    for in_pod, here in mounts.items():
        text = text.replace(in_pod, here)
    (tmp_path / "plan.json").write_text(text)
    (output := run / "output").mkdir(parents=True)
    command = [sys.executable, "-m", "trainops_supervisor", f"--plan={tmp_path}/plan.json"]

    supervisors = [
        subprocess.Popen([*command, run, "1", replica["name"]]) for replica in stored["replicas"]
    ]

    assert [supervisor.wait() for supervisor in supervisors] == [0] * (workers + 1)
    verdict = json.loads((run / "launches/1/verdict.json").read_text())
    assert (stored["format"], verdict["state"]) == (number, "succeeded")
    assert verdict["metrics"] == {"auc": 0.93}
    assert (tmp_path / "latest/ranker").resolve() == output
    for index in range(workers):
        config = json.loads((output / f"worker-{index}").read_text())
        assert config["task"] == {"type": "worker", "index": index}
        assert len(config["cluster"]["worker"]) == workers
