import json
from pathlib import Path

from tests.integration.jobs import script_job

SCRIPT = "import six; save(text=json.dumps([sys.version[:4], six.__version__, sys.prefix]))"
NOWHERE = "http://127.0.0.1:1"


def test_a_locked_environment_is_built_once_by_racing_deploys_and_reused_offline(cli):
    cli.env["TRAINOPS_CACHE"] = str(cli.folder / "empty cache")
    job = script_job(cli, SCRIPT, python="3.10", requirements="requirements.txt")
    (job / "requirements.txt").write_bytes("six==1.16.0  # 旧版\r\n".encode("utf-16"))
    assert cli.json("lock", "--job", job)["changed"]
    assert "://" not in (job / "job.lock").read_text()

    racers = [cli.start("deploy", "--job", job, "--name", name, "--json") for name in "ab"]
    runs = [json.loads(racer.communicate()[0]) for racer in racers]
    cli.env |= {"HTTPS_PROXY": NOWHERE, "CONDA_CHANNEL_ALIAS": NOWHERE, "PIP_INDEX_URL": NOWHERE}
    assert not cli.json("lock", "--job", job)["changed"]
    runs.append(cli.json("deploy", "--job", job))

    (model,) = {Path(run["output_dir"], "model").read_text() for run in runs}
    assert json.loads(model)[:2] == ["3.10", "1.16.0"]
    assert {"name": "image", "skipped": True}.items() <= runs[-1]["stages"][1].items()


def test_a_package_with_another_hash_is_refused_and_a_stale_lock_too(cli):
    job = script_job(cli, SCRIPT, requirements="requirements.txt")
    (job / "requirements.txt").write_text("six==1.16.0\n")
    cli("lock", "--job", job)
    lock = json.loads((job / "job.lock").read_text())
    lock["platforms"]["linux-64"]["packages"][0]["sha256"] = ["0" * 64]
    (job / "job.lock").write_text(json.dumps(lock))
    assert "Hash mismatch" in cli("deploy", "--job", job, status=1).stderr
    (job / "requirements.txt").write_text("six==1.17.0\n")
    assert "Run `invoke lock" in cli("deploy", "--job", job, status=2).stderr


def test_requirements_that_cannot_be_met_or_trusted_are_named(cli):
    job = script_job(cli, SCRIPT, requirements="requirements.txt")
    (job / "requirements.txt").write_text("numpy=1.0\nEasyRec\n")
    findings = cli.json("check", "--job", job, "--offline", status=2)["findings"]
    assert [finding["where"][-5:] for finding in findings] == ["txt:1", "txt:2"]
    (job / "requirements.txt").write_text("six==0.0.404\n")
    assert "six==0.0.404" in cli("lock", "--job", job, status=2).stderr


def test_a_lock_that_only_lists_fewer_hashes_shares_the_environment_that_is_built(cli):
    cli.env["TRAINOPS_CACHE"] = str(cli.folder / "empty cache")
    first, second = (script_job(cli, SCRIPT, name, requirements="wanted.txt") for name in "ab")
    for job in (first, second):
        (job / "wanted.txt").write_text("six==1.16.0\n")
    cli("lock", "--job", first)
    lock = json.loads((first / "job.lock").read_text())
    lock["platforms"]["linux-64"]["packages"][0]["sha256"].append("f" * 64)  # Another index's.
    (first / "job.lock").write_text(json.dumps(lock))
    runs = [cli.json("deploy", "--job", job) for job in (first, second)]
    assert runs[0]["image"] == runs[1]["image"]
    (second / "wanted.txt").write_text("six==1.17.0\n")
    cli("lock", "--job", second)
    assert "six==1.17.0" in (second / "job.lock").read_text()
