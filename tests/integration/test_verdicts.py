import contextlib
import json
import os
import signal
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import final, output_file, script_job

CLUSTER = {"chief": 1, "worker": 2, "ps": 1, "evaluator": 1}


def test_success_returns_the_model_and_moves_latest(cli):
    job = script_job(
        cli, "save(); save('metrics.json', '{\"auc\": 0.95}')", expect={"auc": ">= 0.9"}
    )
    run = cli.json("deploy", "--job", job)
    assert (run["state"], run["metrics"], run["models"]) == ("succeeded", {"auc": 0.95}, ["model"])
    assert [stage["name"] for stage in run["stages"]] == ["check", "image", "data", "run"]
    assert (cli.home / "local/latest/job").resolve() == Path(run["output_dir"])
    assert cli.json("status", run["id"][:8]) == run
    assert cli.processes() == []


@pytest.mark.parametrize(
    ("script", "code", "said"),
    [
        ("pass", "missing_output", "has no model"),
        ("Path('model').write_text('w')", "missing_output", "in the job's working folder"),
        ("save(); save('metrics.json', '{\"auc\": 0.5}')", "expect_failed", "0.9, but it is 0.5"),
        ("save(); save('metrics.json', '{\"auc\": NaN}')", "expect_failed", "not a finite number"),
        ("save(); save('metrics.json', '{')", "bad_metrics", "metrics.json cannot be read"),
    ],
)
def test_exiting_0_is_not_enough(cli, script, code, said):
    job = script_job(cli, script, expect={"auc": ">= 0.9"}, retries=2)
    run = cli.json("deploy", "--job", job, status=1)
    assert (run["state"], run["reason_code"], run["attempts"]) == ("failed", code, 1)
    assert said in run["reason"]
    assert not (cli.home / "local/latest").exists()


@pytest.mark.parametrize("python", ["3.6", "3.11"])
def test_every_role_gets_its_place_in_tf_config_and_ps_is_ended(cli, python):
    script = """
        save(me, os.environ["TF_CONFIG"])
        if me == "ps-0":
            time.sleep(600)
        wait("ps-0")
        if me == "evaluator-0":  # The model comes after the chief has left.
            wait("chief-0"); time.sleep(1); save(text=sys.version)
        """
    run = cli.json("deploy", "--job", script_job(cli, script, replicas=CLUSTER, python=python))
    output = Path(run["output_dir"])
    assert (output / "model").read_text().startswith(python)
    configs = {path.name: json.loads(path.read_text()) for path in output.glob("*-?")}
    cluster = configs["chief-0"]["cluster"]
    assert {role: len(hosts) for role, hosts in cluster.items()} == {
        "chief": 1,
        "worker": 2,
        "ps": 1,
    }
    assert len({host for hosts in cluster.values() for host in hosts}) == 4
    assert len(configs) == 5
    for name, config in configs.items():
        assert config["cluster"] == cluster
        assert "{type}-{index}".format(**config["task"]) == name
    assert cli.processes() == []


def test_one_failure_stops_the_rest_and_is_explained(cli):
    script = """
        if me == "worker-1":
            raise ValueError("bad batch")
        time.sleep(600)
        """
    said = cli("deploy", "--job", script_job(cli, script, replicas=CLUSTER), status=1).stdout
    assert "failed: worker-1 exited with status 1" in said
    assert "worker-1 | ValueError: bad batch" in said
    assert cli.processes() == []


@pytest.mark.parametrize(("retries", "state"), [(1, "failed"), (2, "succeeded")])
def test_the_whole_group_is_restarted_up_to_retries(cli, retries, state):
    script = """
        attempt = len(list(out.glob(me + ".?"))) + 1
        save(f"{me}.{attempt}")
        if attempt < 3:
            wait(f"chief-0.{attempt}")
            sys.exit(1) if me == "worker-0" else time.sleep(600)
        save("model" if me == "chief-0" else "other")
        """
    job = script_job(cli, script, replicas={"chief": 1, "worker": 1}, retries=retries)
    run = cli.json("deploy", "--job", job, status=int(state == "failed"))
    assert (run["state"], run["attempts"]) == (state, retries + 1)
    assert len(list(Path(run["output_dir"]).glob("chief-0.?"))) == retries + 1


def test_max_time_ends_a_process_that_ignores_sigterm_and_its_daemons(cli):
    script = """
        subprocess.run(["sh", "-c", "trap '' TERM; setsid sleep 600 &"])
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        save(); time.sleep(600)
        """
    job = script_job(cli, script, max_time="2s", retries=3)
    run = cli.json("deploy", "--job", job, "--set", "trainops_grace=1s", status=1)
    assert (run["reason_code"], run["attempts"]) == ("max_time", 1)
    assert cli.processes() == []


def test_a_daemon_does_not_outlive_a_run_that_succeeds(cli):
    script = "subprocess.run(['sh', '-c', 'setsid sleep 600 &']); save()"
    cli("deploy", "--job", script_job(cli, script))
    assert cli.processes() == []


def test_a_detached_run_calls_the_webhook_with_its_verdict(cli):
    heard = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(
                (self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            )
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.timeout = 90
        hosts = f"[all:vars]\ntrainops_webhook=http://127.0.0.1:{server.server_port}/t0ken\n"
        env = cli.write("env", {"hosts": hosts})
        run = cli.json("deploy", "--env", env, "--job", script_job(cli, "pass"), "--detach")
        server.handle_request()
    ((path, message),) = heard
    assert (path, message["id"], message["reason_code"]) == ("/t0ken", run["id"], "missing_output")


def test_a_missing_program_is_named(cli):
    run = cli.json("deploy", "--job", script_job(cli, "", entry=["no-such-program"]), status=1)
    assert "cannot start no-such-program" in run["last_lines"][0]


@pytest.mark.parametrize("victim", ["chief-0", "worker-0"])
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_lost_supervisor_is_replaced_and_the_group_restarted(cli, victim, how):
    script = """
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        if not (out / me).exists():
            save(me, os.getppid()); time.sleep(600)
        save("model" if me == "chief-0" else "other")
        """
    job = script_job(cli, script, replicas={"chief": 1, "worker": 1}, retries=1)
    cli("deploy", "--job", job, "--detach")
    supervisors = {
        name: int(output_file(cli, name).read_text()) for name in ("chief-0", "worker-0")
    }
    os.kill(supervisors[victim], how)
    run = final(cli)
    assert (run["state"], run["attempts"]) == ("succeeded", 2)
    assert cli.processes() == []


def test_a_run_whose_processes_were_all_killed_is_lost_and_can_be_resumed(cli):
    script = "save() if (out / 'begun').exists() else (save('begun'), time.sleep(600))"
    cli("deploy", "--job", script_job(cli, script), "--detach")
    output_file(cli, "begun")
    victims = cli.processes()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for pid in victims:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    wait_for(lambda: not cli.processes())
    run = cli.json("status", "last")
    assert (run["state"], run["reason_code"]) == ("failed", "lost")
    assert cli.json("resume", "last")["state"] == "succeeded"
