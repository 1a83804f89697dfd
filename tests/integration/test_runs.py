import json
import os
import signal
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.integration.jobs import final, output_file, script_job
from trainops.runs.store import RunStore
from trainops_supervisor import tree

WAITS = """
    print("ready", me); save("begun-" + me); wait("go")
    save("model" if me == "chief-0" else me)
    """


def release(cli):
    output_file(cli, "begun-chief-0").with_name("go").touch()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_leaves_the_run_going_and_says_how_to_return(cli, number):
    deploy = cli.start("deploy", "--job", script_job(cli, WAITS), start_new_session=True)
    run_id = output_file(cli, "begun-chief-0").parent.parent.name
    os.killpg(deploy.pid, number)
    said = deploy.communicate()[1]
    assert deploy.returncode == 130
    assert f"invoke logs {run_id} --follow" in said
    assert f"invoke stop {run_id}" in said
    assert cli.json("status", run_id)["state"] == "running"
    release(cli)
    assert final(cli)["state"] == "succeeded"


def test_racing_deploys_share_one_run_and_a_later_one_trains_anew(cli):
    job = script_job(cli, WAITS)
    racers = [cli.start("deploy", "--job", job, "--detach", "--json") for _ in range(3)]
    (run_id,) = {json.loads(racer.communicate()[0])["id"] for racer in racers}
    other = cli.json("deploy", "--job", job, "--detach", "--set", "args.lr=2")["id"]
    assert other != run_id
    cli("stop", run_id)
    newest = cli.json("deploy", "--job", job, "--detach")["id"]
    assert [run["id"] for run in cli.json("runs")] == [newest, other, run_id]
    assert "matches 3 runs" in cli("status", "job-", status=2).stderr
    cli("stop", other), cli("stop", newest)


def test_a_name_always_returns_its_run(cli):
    job, name = script_job(cli, "save()"), "夜间 $(date) ../'x'"
    first = cli.json("deploy", "--job", job, "--name", name)
    again = cli("deploy", "--job", job, "--name", name, "--set", "retries=1", "--json")
    (warning,) = json.loads(again.stdout)["warnings"]
    assert json.loads(again.stdout) | {"warnings": []} == first == cli.json("status", name)
    assert "other code or settings" in warning
    assert "other code or settings" in again.stderr


def test_stop_gives_time_to_save_and_resume_goes_on_with_the_same_code(cli):
    script = """
        def on_stop(*_):
            time.sleep(0.5); save("checkpoint", "step 7"); sys.exit(0)
        if (out / "checkpoint").exists():
            save(text=(out / "checkpoint").read_text() + " " + sys.argv[1])
        else:
            signal.signal(signal.SIGTERM, on_stop); save(); time.sleep(600)
        """
    job = script_job(cli, script, entry=["sh", "-c", 'python train.py "$@"; exit', "sh"])
    started = cli.json("deploy", "--job", job, "--detach")
    output_file(cli, "model")
    assert cli.json("stop", "last")["state"] == "stopped"
    assert cli.processes() == []
    (job / "train.py").write_text("edited since")
    run = cli.json("resume", "last", "--set", "args.lr=2")
    assert (run["id"], run["state"], run["launch"]) == (started["id"], "succeeded", 2)
    assert Path(run["output_dir"], "model").read_text() == "step 7 --lr=2"


def test_training_a_succeeded_run_further_leaves_its_model_alone(cli):
    script = "had = (out / 'model').exists(); save(text=had); sys.exit(had)"
    first = cli.json("deploy", "--job", script_job(cli, script))
    assert cli.json("resume", "last") == first
    second = cli.json("resume", "last", "--set", "args.more=1", status=1)
    assert Path(second["output_dir"], "model").read_text() == "True"
    assert (cli.home / "local/latest/job/model").read_text() == "False"


def test_logs_can_be_followed_by_role(cli):
    cli("deploy", "--job", script_job(cli, WAITS, replicas={"chief": 1, "worker": 2}), "--detach")
    follower = cli.start("logs", "last", "--follow", "--role", "Worker")
    lines = {follower.stdout.readline(), follower.stdout.readline()}
    assert lines == {"worker-0 | ready worker-0\n", "worker-1 | ready worker-1\n"}
    release(cli)
    assert (follower.communicate()[0], follower.returncode) == ("", 0)
    assert "It has chief-0" in cli("logs", "last", "--role", "ps", status=2).stderr


def test_a_tail_is_the_end_of_each_log(cli):
    cli("deploy", "--job", script_job(cli, "print(*range(5), sep='\\n'); save()"))
    assert cli("logs", "last", "--role=chief", "--tail=2").stdout == "chief-0 | 3\nchief-0 | 4\n"
    assert "not a number of lines" in cli("logs", "last", "--tail=ten", status=2).stderr


@pytest.mark.parametrize("words", [["deploy", "--dry-run"], ["deploy", "--dry"], ["-R", "deploy"]])
def test_a_dry_run_shows_the_commands_and_starts_nothing(cli, words):
    said = cli(*words, "--job", script_job(cli, "save()", args={"note": "a b"})).stdout
    assert "python train.py '--note=a b'" in said
    assert not list(cli.home.glob("*/runs"))


def test_dry_never_really_stops_a_run(cli):
    assert "has no dry run" in cli("stop", "last", "--dry", status=2).stderr


def test_hostile_text_and_local_inputs_arrive_as_they_are(cli):
    text = 'it\'s "$(touch x)" `id` {{ 7*7 }} %s\n中文'
    script = (
        "save(text=json.dumps([*sys.argv[1:], open(os.environ['TRAINOPS_INPUT_ROWS']).read()]))"
    )
    job = script_job(cli, script, "我的 job", args=[text], inputs={"rows": "数据/a b.csv"})
    cli.write("我的 job", {"数据/a b.csv": "1,2"})
    output = Path(cli.json("deploy", "--job", job)["output_dir"])
    assert json.loads((output / "model").read_text()) == [text, "1,2"]
    assert not (output.parent / "code/数据").exists()


def test_a_traceback_needs_debug(cli):
    assert "Traceback" not in cli("check", "--job", "nothing", status=2).stderr
    assert "Traceback" in cli("check", "--job", "nothing", "--debug", status=2).stderr


def test_a_damaged_record_hides_no_other(cli):
    run = cli.json("deploy", "--job", script_job(cli, "save()"))
    cli.write("home/local/runs/broken", {"run.json": "{"})
    listed = cli("runs")
    assert run["id"] in listed.stdout
    assert "broken/run.json: is damaged" in listed.stderr


def test_a_record_in_format_1_opens_whole():
    store = RunStore(ROOT / "tests/fixtures/format-1")
    stored = json.loads((store.folder("nightly") / "run.json").read_text())
    assert stored.items() <= store.load("nightly").as_json().items()


def test_a_run_whose_processes_all_die_short_of_memory_is_named(cli):
    """As when systemd kills the whole unit. tests/kernel shows that the note is written."""
    run = cli.json("deploy", "--job", script_job(cli, "save(me); time.sleep(900)"), "--detach")
    note = output_file(cli, "chief-0").parents[1] / "launches/1/memory/chief-0.json"
    tree.send(cli.processes(), signal.SIGSTOP)
    note.write_text(json.dumps({"process": "chief-0", "limit": 2**30}))
    tree.kill_all(cli.processes)

    ended = final(cli, run["id"])

    assert (ended["reason_code"], ended["failed_in"]) == ("out_of_memory", "chief-0")
    assert "(limit 1024 MiB)" in ended["reason"]
