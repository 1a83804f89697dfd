"""`deploy --quiet` and `resume --quiet`."""

import json

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from trainops.cli import terminal

CHATTY = """
for number in range(200):
    print("chatter", number)
"""


def test_a_quiet_deploy_shows_its_stages_and_keeps_the_log_for_later(cli):
    done = cli("deploy", "--job", script_job(cli, CHATTY + "save()"), "--quiet")
    assert "chatter" not in done.stdout + done.stderr
    assert "✓ check" in done.stderr
    assert "✓ run" in done.stderr
    assert "succeeded" in done.stdout
    assert cli("logs", "last").stdout.count("chatter") == 200


def test_a_crash_shows_its_last_lines_once(cli):
    job = script_job(cli, CHATTY + "sys.exit('the cause')")
    for words in (["deploy", "--job", job], ["resume", "last"]):
        done = cli(*words, "--quiet", status=1)
        said = done.stdout + done.stderr
        assert said.count("chief-0 | the cause") == 1
        assert "chatter 0" not in said
    done = cli("resume", "last", "--quiet", "--json", status=1)
    assert "chief-0 | the cause" in done.stderr
    assert json.loads(done.stdout)["last_lines"][-1] == "the cause"


def test_a_failure_that_no_replica_caused_shows_the_end_of_the_log(cli):
    done = cli("deploy", "--job", script_job(cli, CHATTY), "--quiet", status=1)
    assert "has no model" in done.stdout
    assert "chief-0 | chatter 199" in done.stderr
    assert "chatter 0" not in done.stderr


def test_a_ci_log_gets_the_progress_of_a_long_stage(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "FIRST_REPORT_SECONDS", 0.01)
    with terminal.Terminal(quiet=True) as shown, shown.stage("run") as stage:
        stage.tell("running, step 7")
        said = wait_for(lambda: "step 7" in (text := capsys.readouterr().err) and text)
    assert said.splitlines()[-1].split()[0] == "run"


def test_a_day_of_progress_takes_few_lines_and_leaves_no_long_silence(capsys):
    waits = []

    class Day:
        def wait(self, seconds):
            waits.append(seconds)
            return sum(waits) > 24 * 3600

    terminal.Terminal(quiet=True)._report(terminal.Stage("run"), Day())
    assert len(capsys.readouterr().err.splitlines()) < 300
    assert waits[:3] == [10, 20, 40]
    assert max(waits) == 300


def test_without_quiet_a_stage_shows_progress_while_there_is_no_log(capsys, monkeypatch):
    monkeypatch.setattr(terminal, "FIRST_REPORT_SECONDS", 0.01)
    with terminal.Terminal() as shown, shown.stage("data") as stage:
        stage.tell("pulling the image on node2")
        wait_for(lambda: "on node2" in capsys.readouterr().err, seconds=20)
