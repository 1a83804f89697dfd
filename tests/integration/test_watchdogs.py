"""Runs that go wrong without failing, and what `status` says of a run's pace."""

from pathlib import Path

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import final, script_job


@pytest.mark.parametrize("ending", ["time.sleep(3600)", "save()"])
def test_a_nan_loss_fails_the_run_and_is_not_retried(cli, ending):
    job = script_job(cli, f"print('step = 7, loss = nan'); {ending}", retries=2)

    run = cli.json("deploy", "--job", job, status=1)

    assert (run["reason_code"], run["failed_in"], run["attempts"]) == ("nan_loss", "chief-0", 1)
    assert not cli.processes()


def test_a_job_may_ride_out_nan_and_other_words_are_not_its_loss(cli):
    script = "print('val_loss: nan, dice-loss=nan, loss: information'); save()"
    assert cli.json("deploy", "--job", script_job(cli, script))["metrics"] == {}
    job = script_job(cli, "print('Loss: NaN'); save()", stop_on_nan=False)
    assert cli.json("deploy", "--job", job)["metrics"] == {"Loss": None}


@pytest.mark.parametrize(
    ("line", "reason"),
    [("pass", "wrote nothing for 2 s"), ("print('step: 5, waiting')", "stayed at step 5 for 2 s")],
)
def test_no_progress_fails_the_run(cli, line, reason):
    job = script_job(cli, f"while True: {line}; time.sleep(0.1)", max_stall="2s")

    run = cli.json("deploy", "--job", job, status=1)

    assert (run["reason_code"], run["reason"]) == ("no_progress", f"the job {reason}")


def test_steps_lines_or_files_are_progress(cli):
    works = {"steps": "print('step =', n)", "lines": "print('still here')", "files": "save('a', n)"}
    for name, work in works.items():  # Side by side, since each mostly sleeps.
        script = f"for n in range(60): {work}; time.sleep(0.1)\nsave()"
        job = script_job(cli, script, name, max_stall="4s")
        cli("deploy", "--job", job, "--name", name, "--detach")

    assert {name: final(cli, name)["state"] for name in works} == dict.fromkeys(works, "succeeded")


def test_a_flood_gets_a_warning_and_its_log_stays_within_the_limit(cli):
    script = """
        for _ in range(400):
            sys.stdout.write("again and again\\n" * 2000)
        print("step = 9, loss = 0.5, the end")
        save()
    """
    job = script_job(cli, script)
    assert "warning: chief-0 floods its log" in cli("deploy", "--job", job).stderr

    done = cli("deploy", "--job", job, "--set", "trainops_log_limit=4Mi")

    run = cli.json("status", "last")
    log = Path(run["output_dir"]).with_name("logs") / "chief-0.log"
    assert 3 * 2**20 < log.stat().st_size < 4 * 2**20 + 20_000
    assert log.read_text().endswith("the end\n")
    assert "warning: chief-0's log has reached its 4 MiB" in done.stderr
    assert run["metrics"] == {"step": 9, "loss": 0.5}


def test_status_shows_step_rate_and_the_time_of_all_launches(cli):
    script = """
        for step in range(1, 10**6):
            print(f"step = {step}, loss = {1 / step}")
            time.sleep(0.05)
    """
    job = script_job(cli, script, replicas={"worker": 2}, resources={"gpu": 3})
    cli("deploy", "--job", job, "--detach")
    wait_for(lambda: cli.json("status", "last")["steps_per_second"])
    assert " a second" in cli("status", "last").stdout
    first = cli.json("stop", "last")

    cli("resume", "last", "--detach")
    wait_for(lambda: cli.json("status", "last")["state"] == "running")
    both = cli.json("stop", "last")

    assert first["global_step"] > 1
    assert list(both["state_seconds"]) == ["pending", "starting", "running", "stopping"]
    assert both["state_seconds"]["running"] > first["state_seconds"]["running"] > 0
    assert both["accelerator_minutes"] == pytest.approx(
        both["state_seconds"]["running"] / 10, abs=0.01
    )
    shown = cli("status", "last").stdout
    assert f"{both['accelerator_minutes']:.1f} accelerator-minutes" in shown
