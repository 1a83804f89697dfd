"""Manifests, promotion and model inputs, on this machine and through the runner for hosts."""

import hashlib
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests import promotion_day
from tests.conftest import ROOT
from tests.integration.jobs import script_job
from tests.integration.test_staging import bucket, env, run_folders, store  # noqa: F401
from tests.minio import minio_tls  # noqa: F401

READ_PARENT = """
    parent = Path(os.environ["TRAINOPS_INPUT_PARENT"], "model")
    if not (out / "tried").exists():
        save("tried"); sys.exit(1)
    save(text=parent.read_text() + " child")
    parent.chmod(0o644); parent.write_text("spoiled")
"""


def run_folder(cli, run):
    return [path for path in run_folders(cli) if (path / "code").exists() and path.name == run][-1]


def stored(cli, site, address):
    target = cli.folder / "pulled"
    target.unlink(missing_ok=True)
    cli("artifact.pull", address, target, *site)
    return target.read_text()


def test_a_team_trains_gates_promotes_and_rolls_back(cli, env, bucket):  # noqa: F811
    def read_current(job):
        (pointer,) = cli.folder.glob(f"*/hosts/current/{job}")
        return pointer.read_text(), stored(cli, env, f"s3://{bucket}/current/{job}")

    def damage(run):
        (output := run_folder(cli, run) / "output").mkdir(exist_ok=True)
        (output / "model").write_text("0.1")

    promotion_day.play(cli, env, read_current, damage)


def test_the_manifest_lists_every_file_and_what_made_it(cli):
    job = script_job(
        cli, "print('loss: 0.5'); save(); save('notes', 1)", args={"token": "hunter22"}
    )
    run = cli.json("deploy", "--job", job)

    data = Path(run["output_dir"]).with_name("manifest.json").read_bytes()
    manifest = json.loads(data)
    assert run["manifest"] == hashlib.sha256(data).hexdigest()
    assert manifest["files"] == {
        name: {"size": len(text), "sha256": hashlib.sha256(text).hexdigest()}
        for name, text in (("model", b"weights"), ("notes", b"1"))
    }
    assert (manifest["format"], manifest["metrics"]) == (1, {"loss": 0.5})
    assert manifest["lineage"]["image"] == run["image"]
    assert len(manifest["lineage"]["code"]) == len(manifest["lineage"]["lock"]) == 64
    assert b"hunter22" not in data
    assert "args.token looks like a secret" in run["warnings"][0]


def test_a_damaged_model_is_never_handed_over(cli):
    job = script_job(cli, "save()")
    child = script_job(cli, "save()", "child", inputs={"parent": "model://job/n"})
    model = Path(cli.json("deploy", "--job", job, "--name", "n")["output_dir"], "model")
    model.write_text("weighs!")

    commands = (["fetch", "n"], ["promote", "n"], ["deploy", "--job", job, "--name", "n"])
    for words in (*commands, ["deploy", "--job", child], ["resume", "n", "--set", "args.a=1"]):
        done = cli(*words, status=1)
        assert ("model is missing or damaged" in done.stderr, done.stdout) == (True, "")
    model.unlink()
    assert str(model) not in cli("status", "n").stdout
    assert not (cli.home / "local/current").exists()


def test_fetch_turns_to_the_store_for_files_links_and_the_manifest(cli, env):  # noqa: F811
    script = """
        (out / "step-2").mkdir(); save("step-2/w"); (out / "best").symlink_to(out / "step-2")
        Path("own").write_text("weights"); (out / "model").symlink_to(Path.cwd() / "own")
        (out / "loop").symlink_to("loop"); (out / "old").symlink_to("/etc/passwd")
    """
    run = cli.json("deploy", *env, "--job", script_job(cli, script, outputs=["best", "model"]))
    assert "loop, old" in run["warnings"][-1]
    for folder in run_folders(cli):
        shutil.rmtree(folder / "output")
        (folder / "manifest.json").write_text("{}")

    again = cli.json("fetch", run["id"], *env)

    output = Path(again["output_dir"])
    assert sorted(path.name for path in output.iterdir()) == ["best", "model", "step-2"]
    assert (output / "best/w").read_text() == (output / "model").read_text() == "weights"
    assert "so the copy in s3://" in again["warnings"][0]


def test_a_resumed_run_reads_the_same_parent_and_cannot_write_into_it(cli):
    parent = script_job(cli, "save(text=sys.argv[1])", "parent", args=["one"])
    child = script_job(cli, READ_PARENT, "child", inputs={"parent": "model://parent"})
    assert "has no current model" in cli("check", "--job", child, status=2).stderr
    first = cli.json("deploy", "--job", parent)
    cli("promote", "last")
    failed = cli.json("deploy", "--job", child, status=1)
    cli("deploy", "--job", parent, "--set", "args=[two]"), cli("promote", "last")

    resumed = cli.json("resume", failed["id"])

    assert Path(resumed["output_dir"], "model").read_text() == "one child"
    assert Path(first["output_dir"], "model").read_text() == "one"


@pytest.mark.parametrize(
    ("parent", "is_known"), [("ranker", True), ("teacher", True), ("rankr", False)]
)
def test_an_optional_model_of_a_job_that_never_ran_is_warned_of(cli, parent, is_known):
    if parent == "teacher":
        cli("deploy", "--job", script_job(cli, "save()", "teacher"))
    job = script_job(cli, "save()", "ranker", inputs={"previous": f"model://{parent}?optional"})

    said = cli("check", "--job", job).stderr

    assert (f"no run of a job {parent}" in said) != is_known
    assert ('Did you mean "ranker"?' in said) != is_known


def test_two_jobs_of_one_name_do_not_share_current(cli):
    keys = {"promote": {"loss": "<= 1"}}
    one, two = (script_job(cli, "print('loss: 1'); save()", f"{t}/train", **keys) for t in "ab")
    first, second = cli.json("deploy", "--job", one), cli.json("deploy", "--job", two)

    assert "is also called train" in second["warnings"][0]
    assert f"belongs to the job in {one}" in second["promotion_reason"]
    assert (cli.home / "local/current/train").read_text() == first["id"] + "\n"
    assert (cli.home / "local/latest/train").resolve() == Path(second["output_dir"])
    cli("promote", second["id"], status=2)
    assert cli.json("promote", second["id"], "--force")["promoted"]


def test_a_job_of_one_name_in_another_workspace_gets_a_warning(cli):
    for team in "ab":
        (cli.folder / team / "inventory").mkdir(parents=True)
        run = cli.json("deploy", "--job", script_job(cli, "save()", f"{team}/jobs/train"))
    assert f"{cli.folder}/a/jobs/train is also called train" in run["warnings"][0]


def test_a_released_run_is_fetched_promoted_and_read(cli):
    shutil.copytree(ROOT / "tests/fixtures/format-1/hosts", cli.folder / "work/site")
    hosts = f"server ansible_connection=local\n[all:vars]\ntrainops_work_dir={cli.folder}/work\n"
    site = ("--env", cli.write("site", {"hosts": hosts}))
    record = cli.folder / "work/site/runs/nightly/run.json"
    old = json.loads(record.read_text())
    record.write_text(json.dumps(old | {"hosts": ["server"]}))
    script = "save(text=Path(os.environ['TRAINOPS_INPUT_OLD'], 'model').read_text() + '!')"
    child = script_job(cli, script, "child", inputs={"old": f"model://{old['job']}"})

    model = Path(cli.json("fetch", "nightly", *site)["output_dir"], "model").read_text()
    assert cli.json("promote", "nightly", *site)["promoted"]
    run = cli.json("deploy", "--job", child, *site)

    assert Path(run["output_dir"], "model").read_text() == model + "!"


def test_runs_and_the_report_mark_the_best(cli):
    script = "print('loss:', sys.argv[1][5:]); save(); sys.exit('0.1' in sys.argv[1])"
    job = script_job(cli, script, args={"lr": 1, "same": 1})
    for rate in ("0.3", "0.1", "0.2", "0.4"):
        words = ("--set", f"args.lr={rate}", "--name", f"r{rate[-1]}")
        cli("deploy", "--job", job, *words, status=int(rate == "0.1"))

    listed = cli.json("runs", "--sort", "Loss")
    assert [(run["id"], run["is_best"]) for run in listed[:2]] == [("r2", True), ("r3", False)]
    assert [run["differences"] for run in listed] == [{"args.lr": f"0.{n}"} for n in "2341"]
    assert "0.4 (best)" in cli("runs", "--sort", "loss:max", "--limit", "1").stdout
    assert 'Did you mean "loss"' in cli("runs", "--sort", "los", status=2).stderr
    page = Path(cli.json("report", "r3", "--compare", "r2", "--compare", "r1")["path"]).read_text()
    assert page.index("<b>r2</b>") < page.index("★ best") < page.index("<b>r1</b>")


def test_other_settings_are_another_run_or_a_warning(cli):
    job = script_job(cli, "wait('never')")
    first = cli.json("deploy", "--job", job, "--detach", "--name", "n")

    other = cli.json("deploy", "--job", job, "--detach", "--set", "trainops_grace=1s")
    same = cli.json("deploy", "--job", job, "--detach", "--set", "trainops_collect=false")
    named = cli.json("deploy", "--job", job, "--detach", "--name", "n", "--set", "args.a=1")

    assert other["id"] != first["id"] == same["id"] == named["id"]
    assert "other code or settings" in named["warnings"][0]


@pytest.mark.parametrize(("added", "is_clean"), [(".", True), ("job/job.yml", False)])
def test_a_commit_is_clean_only_if_it_holds_the_code(cli, added, is_clean):
    job = script_job(cli, "save()", "repo/job")
    git = ["git", "-C", job.parent, "-c", "user.name=t", "-c", "user.email=t@t.invalid"]
    for words in (["init"], ["add", added], ["commit", "-m", "Add"]):
        subprocess.run([*git, *words], check=True, capture_output=True)

    assert cli.json("deploy", "--job", job)["commit"].endswith("-dirty") != is_clean
