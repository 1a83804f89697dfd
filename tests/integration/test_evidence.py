"""Verdicts through the commands. tests/histories has many more cases, on the supervisor alone."""

import json
import os
import shutil
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.conftest import ROOT, wait_for
from tests.integration.jobs import final, output_file, script_job
from trainops_supervisor import tree

FIRST_TIME = "if not (out / 'tried').exists():\n    save('tried'); "


def test_a_copy_is_judged_on_its_own_log_and_is_not_a_new_model(cli):
    script = """
        if sys.argv[1] == "good":
            save(); save("metrics.json", '{"loss": 0.1}')
        if sys.argv[1] == "diverged":
            save(text="worse"); print("loss = 7.5")
        if sys.argv[1] == "silent":
            save(text="other")
    """
    job = script_job(cli, script, args=["good"], expect={"loss": "<= 0.5"})
    good = cli.json("deploy", "--job", job, "--name", "a")

    for mode, said in (("diverged", "it is 7.5"), ("idle", "no new model"), ("silent", "never")):
        assert said in cli.json("resume", "a", "--set", f"args=[{mode}]", status=1)["reason"]
    assert (cli.home / "local/latest/job").resolve() == Path(good["output_dir"])


@pytest.mark.parametrize("again", ["pass", "save(text=(out / 'model').read_text())"])
@pytest.mark.parametrize("has_evidence", [True, False], ids=["today's", "a released run"])
def test_a_nan_model_never_succeeds(cli, again, has_evidence):
    job = script_job(
        cli, f"{FIRST_TIME}save(); print('step = 100, loss = nan'); sys.exit()\n{again}"
    )
    run = cli.json("deploy", "--job", job, status=1)
    assert run["last_lines"] == ["step = 100, loss = nan"]
    if not has_evidence:
        Path(run["output_dir"]).with_name("evidence.json").unlink()

    for _ in range(2):
        assert cli.json("resume", "last", status=1)["reason_code"] == "nan_loss"


def test_a_nan_checkpoint_that_is_only_exported_is_no_model(cli):
    script = f"""{FIRST_TIME}save('ckpt.pt'); print('loss = nan'); sys.exit()
print(*sys.argv[1:]); save(text='exported')"""
    cli("deploy", "--job", script_job(cli, script), status=1)

    assert cli.json("resume", "last", status=1)["reason_code"] == "nan_loss"
    assert cli.json("resume", "last", "--set", "args=['loss=1']")["state"] == "succeeded"


def test_notes_and_monitors_beside_the_weights_decide_nothing(cli):
    script = """
        (out / "m").mkdir(exist_ok=True)
        subprocess.Popen(["sleep", "600"], stdout=open(out / "m/gpu.out", "w"))
        save("m/training_args.bin", sys.argv); save("m/done", 1)
        if len(sys.argv) == 1:
            save("m/resnet50.pt")
    """
    cli("deploy", "--job", script_job(cli, script, outputs=["m"]))
    assert "no new model" in cli.json("resume", "last", "--set", "args.a=1", status=1)["reason"]


def test_a_cut_model_fails_a_job_that_names_no_outputs(cli):
    whole = f"Path('{ROOT}/tests/fixtures/models/torch.pt').read_bytes()"
    job = script_job(cli, f"(out / 'm.pt').write_bytes({whole}[:900])", outputs=[])
    assert "m.pt is cut short" in cli.json("deploy", "--job", job, status=1)["reason"]


def test_a_retry_keeps_its_best_checkpoint_and_is_watched_afresh(cli):
    script = f"""{FIRST_TIME}save('best.pt'); print('step: 5'); time.sleep(1.2); sys.exit(1)
for _ in range(40): print('loading'); time.sleep(0.1)
print('step: 9'); save('last.pt', 'later')"""
    job = script_job(cli, script, outputs=["best.pt"], retries=1, max_stall="3s")

    run = cli.json("deploy", "--job", job)

    assert run["warnings"] == [
        "this attempt did not write best.pt, which is from attempt 1 of launch 1"
    ]


def test_a_file_that_is_still_being_written_is_no_model(cli):
    script = (
        "subprocess.Popen(['sh', '-c', 'echo half; sleep 600'], stdout=open(out / 'model', 'w'))"
    )
    job = script_job(cli, f"{script}\nwhile not (out / 'model').stat().st_size: pass")
    assert "still being written" in cli.json("deploy", "--job", job, status=1)["reason"]


def test_a_link_to_another_runs_model_is_no_model_and_a_copy_cannot_write_through_one(cli):
    first = cli.json("deploy", "--job", script_job(cli, "save()"))
    model = Path(first["output_dir"], "model")
    thief = script_job(cli, f"(out / 'model').symlink_to('{model}')", "thief")
    assert "is a link to" in cli.json("deploy", "--job", thief, status=1)["reason"]
    script = f"""{FIRST_TIME}save(); (out / 'note').symlink_to('{model}'); sys.exit()
(out / 'note').write_text('spoiled'); save(text='new')"""
    cli("deploy", "--job", script_job(cli, script, "linker"))

    cli("resume", "last", "--set", "args.more=1")

    assert model.read_text() == "weights"


@pytest.mark.parametrize("python", ["3.6", "3.11"])
def test_metrics_come_from_where_the_job_says(cli, python):
    script = f"""
        import shutil
        shutil.copytree("{ROOT}/tests/fixtures/models/events", str(out / "tb"))
        shutil.copy("{ROOT}/tests/fixtures/logs/transformers/eval_results.json", str(out))
        print("Accuracy at step 10: 0.1"); print("Accuracy at step 20: 0.8113")
        save("metrics.json", '{{"top1": 1, "f": {{"macro avg": "0.5"}}, "note": null, "n": 1e999}}')
        shutil.copytree("{ROOT}/tests/fixtures/models/hf_sharded", str(out / "model"))
    """
    metrics = {
        "accuracy": {"file": "eval_results.json", "key": "eval_accuracy"},
        "top1": {"log": r"Accuracy at step \d+: (\S+)"},
        "auc": {"summary": "eval/auc"},
        "lost": {"file": "eval_results.json"},
    }
    job = script_job(cli, script, metrics=metrics, python=python, promote={"TOP1": "> 0.8"})

    run = cli.json("deploy", "--job", job)

    auc = run["metrics"].pop("auc")
    assert 0.5 < auc < 1
    top1 = {"top1": 0.8113, "TOP1": 0.8113}
    assert run["metrics"] == {"accuracy": 1, "f.macro avg": 0.5, "n": None, **top1}
    assert "note is null in metrics.json; lost is not in eval_results.json" in run["warnings"][0]
    assert run["promoted"]


@pytest.mark.parametrize(
    ("text", "code", "said"),
    [
        ('{"loss": "2.5"}', "expect_failed", "it is 2.5"),
        ('{"Loss": null}', "bad_metrics", "it is null in metrics.json"),
        ('{"loss": [0.1]}', "bad_metrics", "it is a list"),
        ('{"loss": NaN}', "nan_loss", "NaN"),
        ("[" * 100_000, "bad_metrics", "metrics.json cannot be read"),
    ],
    ids=range(5),
)
def test_what_metrics_json_says_is_never_dropped_for_the_log(cli, text, code, said):
    script = f"print('loss: 0.1'); save(); save('metrics.json', {text!r})"
    run = cli.json("deploy", "--job", script_job(cli, script, expect={"loss": "<= 0.5"}), status=1)
    assert (run["reason_code"], said in run["reason"]) == (code, True)


def test_a_lead_that_takes_over_finishes_the_pointer_and_the_webhook(cli):
    heard = []

    class Hook(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            if len(heard) == 1:
                (cli.home / "env/latest/job").unlink()
                os.kill(int(output_file(cli, "model").read_text()), signal.SIGKILL)
            else:
                self.send_response(204)
                self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Hook) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hosts = f"[all:vars]\ntrainops_webhook=http://127.0.0.1:{server.server_port}/\n"
        job = script_job(cli, "print('loss: 1'); save(text=os.getppid())", promote={"loss": "< 2"})
        run = cli.json("deploy", "--env", cli.write("env", {"hosts": hosts}), "--job", job)
        server.shutdown()

    assert [(message["state"], message["promoted"]) for message in heard] == [
        ("succeeded", True)
    ] * 2
    assert (cli.home / "env/latest/job").resolve() == Path(run["output_dir"])
    assert run["promoted"]


@pytest.mark.parametrize("text", ["", "[]", '{"attempt": "x", "started": 1e99, "ended": null}'])
@pytest.mark.parametrize("runner", ["local", "ssh"])
def test_damaged_state_files_cost_at_most_their_run(cli, text, runner):
    work = f"trainops_work_dir={cli.folder}/work" if runner == "ssh" else ""
    env = ("--env", cli.write("site", {"hosts": f"[all:vars]\n{work}\n"}))
    job = script_job(cli, f"{FIRST_TIME}wait('never')\nsave()")
    cli("deploy", "--job", job, "--name", "j", "--detach", *env)
    tried = wait_for(lambda: next(cli.folder.glob("*/site/runs/j/output/tried"), None))
    for number in (signal.SIGSTOP, signal.SIGKILL):
        tree.send(cli.processes(), number)
    wait_for(lambda: not cli.processes())
    launch = tried.parent.with_name("launches") / "1"
    for path in (*launch.rglob("*.json"), launch / "verdict.json", launch / "../../evidence.json"):
        path.write_text(text)

    (run,) = cli.json("runs", *env)

    assert (run["state"], run["reason"]) == ("failed", "runs/j/launches/1/verdict.json is damaged")
    assert "runs/j/launches/1/order.json is damaged" in run["warnings"]
    cli("logs", "j", *env)
    assert cli.json("resume", "j", *env)["state"] == "succeeded"


def test_garbage_in_the_files_of_running_supervisors_does_not_end_them(cli):
    script = """
        if me == "chief-0":
            launch = out.with_name("launches") / "1"
            for _ in range(30):
                for name in ("order.json", "verdict.json", "replicas/worker-0.json"):
                    (launch / name).write_text('{"attempt": null}')
                time.sleep(0.05)
            save()
        wait("model")
    """
    cli("deploy", "--job", script_job(cli, script, replicas={"chief": 1, "worker": 1}), "--detach")
    assert final(cli)["state"] == "succeeded"


@pytest.mark.slow
def test_damaged_cache_entries_are_made_again(cli):
    cli.env["TRAINOPS_CACHE"] = str(cache := cli.folder / "cache")
    (cli.folder / "rows").write_text("1,2")
    cli("artifact.split", cli.folder / "rows", "--out", cli.folder / "parts")
    job = script_job(cli, "save(text=sys.executable)", inputs={"rows": "../parts"})
    cli("deploy", "--job", job)
    for pattern in ("inputs/*/manifest.json", "digests/*", "locks/*.json"):
        (path, *_) = cache.glob(pattern)
        path.write_text("")
    for path in cache.glob("envs/*/bin/python*"):
        path.unlink()

    run = cli.json("deploy", "--job", job)

    assert Path(run["output_dir"], "model").read_text().startswith(str(cache))
    shutil.rmtree(cache)


def test_odd_names_and_control_codes_are_shown_as_text(cli):
    script = r"""
        open(os.fsencode(out) + b"/\xc4\xa3\xd0\xcd.bin", "w").write("m")
        print("\x1b]0;TITLE\x07\x1b[32mgreen"); save("metrics.json", r'{"a\u001b[2J\u009b": 1}')
    """
    done = cli("deploy", "--job", script_job(cli, script, outputs=["*.bin"]))
    commands = (["status", "last"], ["runs"], ["logs", "last"], ["fetch", "last", "--json"])
    said = done.stdout + done.stderr + "".join(cli(*words).stdout for words in commands)

    assert r"\x1b]0;TITLE\x07" + "\x1b[32mgreen" in said
    assert r"a\x1b[2J\x9b 1" in said
    assert not {"\x1b", "\x07", "\x9b"} & set(said.replace("\x1b[32m", "").replace("\x1b[0m", ""))


@pytest.mark.skipif(os.geteuid() != 0, reason="mounting a small disk needs root")
def test_a_job_that_fills_the_disk_gets_a_verdict_that_says_so(cli):
    cli.home.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=4m", "tiny", cli.home], check=True)
    try:
        job = script_job(cli, "save(text='x' * 2**23)")
        run = cli.json("deploy", "--job", job, status=1)
        again = cli("deploy", "--job", job, status=1).stderr
    finally:
        subprocess.run(["umount", "--lazy", cli.home], check=True)

    assert run["reason"].endswith("the disk of its run's folder is full")
    assert f"{cli.home}/" in again
    assert "No space left" in again
