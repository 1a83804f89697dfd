"""How a pytorch job's ranks are started and judged. The scripts here do without torch."""

import json
import os
import re
import sys
import textwrap
from dataclasses import replace

import pytest

from tests.supervisors import Supervisors
from trainops.config.job import load_job
from trainops.frameworks import make_plan
from trainops.plan import LOOPBACK, Layout
from trainops_supervisor import folder

PRELUDE = """\
import json, os, signal, sys, time, zipfile
from pathlib import Path
out, rank = Path(os.environ["TRAINOPS_OUTPUT_DIR"]), int(os.environ["RANK"])
def save(path=out / "model.pt"):
    with zipfile.ZipFile(path, "w") as file:
        file.writestr("model/data.pkl", str(time.time()))
def wait(name):
    while not (out / name).exists():
        time.sleep(0.02)
"""


@pytest.fixture
def run(tmp_path):
    def run(script, shell=(), grace=30, **keys):
        spec = {"framework": "pytorch", "entry": "train.py", "replicas": {"worker": 2}}
        (tmp_path / "job.yml").write_text(json.dumps(spec | {"processes": 2} | keys))
        (tmp_path / "train.py").write_text(PRELUDE + textwrap.dedent(script))
        job = load_job(tmp_path)
        with Supervisors(tmp_path) as group:
            addresses = {role: ["localhost:20001"] * count for role, count in job.replicas.items()}
            layout = Layout("r1", sys.executable, str(tmp_path), "", str(group.output), addresses)
            plan = replace(make_plan(job, layout), grace_seconds=grace)
            group.plan = replace(plan, channel=LOOPBACK, token_file=group.plan.token_file)
            folder.write(str(group.plan_file), group.plan.as_json())
            hosts_own = ["OMPI_COMM_WORLD_LOCAL_RANK=0", "NCCL_SOCKET_IFNAME=ib0", *shell]
            group.start(before=["env", *hosts_own])
            group.code, group.attempts = group.verdict()
            group.metrics = folder.read(group.launch.verdict)["metrics"]
        return group

    return run


def test_each_rank_gets_torchruns_variables(run):
    script = """
        if os.environ["TORCHELASTIC_RESTART_COUNT"] == "0":
            sys.exit(1)
        (out / f"env-{rank}").write_text(json.dumps(dict(os.environ, path=sys.path[0])))
        print("hello\\nloss:", rank + 1)
        rank or save()
    """
    group = run(script, replicas={"chief": 1, "worker": 1}, retries=1)
    assert (group.code, group.attempts, group.metrics) == ("succeeded", 2, {"loss": 1})
    assert "[rank3]: hello\n[rank3]: loss: 4\n" in re.sub(r"\[rank2.*\n", "", group.log("worker-0"))
    seen = [json.loads((group.output / f"env-{rank}").read_text()) for rank in range(4)]
    places = [(env["RANK"], env["ROLE_RANK"], env["GROUP_RANK"], env["LOCAL_RANK"]) for env in seen]
    assert places == [tuple(each) for each in ("0000", "1101", "2210", "3311")]
    wanted = {
        "WORLD_SIZE": "4",
        "LOCAL_WORLD_SIZE": "2",
        "GROUP_WORLD_SIZE": "2",
        "MASTER_ADDR": "localhost",
        "MASTER_PORT": "20001",
        "TORCHELASTIC_RUN_ID": "r1",
        "TORCHELASTIC_MAX_RESTARTS": "1",
        "OMP_NUM_THREADS": "1",
        "GLOO_SOCKET_IFNAME": "lo",
        "NCCL_SOCKET_IFNAME": "ib0",
        "path": str(group.top),
    }
    for env in seen:
        assert wanted.items() <= env.items()
        assert "OMPI_COMM_WORLD_LOCAL_RANK" not in env
        assert "hook" not in env["PYTHONPATH"]


@pytest.mark.parametrize("culprit", [1, 3])
def test_the_rank_that_failed_first_is_named_though_its_peers_exit_before_it(run, culprit):
    group = run(f"""
        if rank == {culprit}:
            print("ValueError: a bad batch")
            wait("peer-0"), wait("peer-2"), time.sleep(0.3)
            sys.exit(7)
        if rank in (0, 2):
            print("RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer")
            print("frame\\n" * 30)
            (out / f"peer-{{rank}}").touch()
            os._exit(1)
        time.sleep(600)
    """)
    assert group.failure["reason"] == f"rank {culprit} (worker-{culprit // 2}) exited with status 7"
    assert group.failure["last_lines"] == ["ValueError: a bad batch"]


def test_a_peers_error_is_named_when_nothing_else_has_failed(run):
    group = run("sys.exit('Connection reset by peer') if rank == 2 else time.sleep(600)")
    assert group.failure["reason"] == "rank 2 (worker-1) exited with status 1"


@pytest.mark.parametrize("processes", [1, 2])
@pytest.mark.parametrize("leave", ["sys.exit(0)", "os._exit(0)"])
def test_a_rank_that_exits_0_on_sigterm_has_not_finished(run, leave, processes):
    script = f"""
        signal.signal(signal.SIGTERM, lambda *_: {leave})
        rank or save()
        if rank == 1:
            wait("model.pt")
            os.system("kill %d" % os.getpid())
            time.sleep(600)
    """
    group = run(script, processes=processes)
    assert group.code == "replica_failed"
    assert "exited with status 0 on SIGTERM, so it has not finished" in group.failure["reason"]
    assert "resume it" in group.failure["remedy"]


def test_a_rank_that_hangs_on_sigterm_is_killed(run):
    script = """
        signal.signal(signal.SIGTERM, lambda *_: time.sleep(600))
        if rank == 3:
            os.kill(os.getpid(), signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_DFL), time.sleep(600)
    """
    group = run(script, grace=0.2)
    assert group.failure["reason"].startswith("rank 3 (worker-1) was killed")
    assert "has not exited on SIGTERM" in group.failure["last_lines"][-1]


def test_sigterm_to_a_ranks_own_helpers_is_no_failure(run):
    group = run("""
        signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
        helper = os.fork()
        if not helper:
            (out / f"forked-{rank}").touch()
            time.sleep(600)
        wait(f"forked-{rank}")
        os.kill(helper, signal.SIGTERM), os.wait()
        rank or save()
    """)
    assert group.code == "succeeded"


def test_saves_to_keeps_what_a_script_saves_in_its_working_folder(run):
    script = """
        os.makedirs("runs/a", exist_ok=True)
        rank or (save("runs/a/model.pt"), save("last.pt"))
    """
    group = run(script, saves_to=["runs/a/", "./last.pt"])
    assert group.code == "succeeded"
    assert {str(p.relative_to(group.output)) for p in group.output.rglob("*.pt")} == {
        "runs/a/model.pt",
        "last.pt",
    }


def test_a_model_in_the_working_folder_is_pointed_out(run):
    failure = run("rank or save('last.pt')", saves_to=["unused.pt"]).failure
    assert "working folder has last.pt, but" in failure["reason"]
    assert failure["remedy"] == "Add last.pt to `saves_to` in job.yml."


def test_a_checkpoint_does_not_hide_that_the_final_model_is_not_kept(run, tmp_path):
    (tmp_path / "pretrained.pt").touch(), os.utime(tmp_path / "pretrained.pt", (0, 0))
    script = "rank or (save(out / 'old.pth.tar'), os.makedirs('a/b'), save('a/b/final.pt'))"
    group = run(script)
    [warning] = folder.read(group.launch.verdict)["warnings"]
    assert group.code == "succeeded"
    assert "has a/b/final.pt, but is not kept as output. Add a/ to `saves_to`" in warning


def test_what_takes_the_place_of_a_link_is_kept_for_the_retry_and_as_the_model(run):
    script = """
        attempt = os.environ["TRAINOPS_ATTEMPT"]
        if rank == 0:
            assert attempt == "1" or os.environ["TRAINOPS_CHECKPOINT"] == str(out / "last.pt")
            save("last.pt"), save("draft"), os.replace("draft", "last.pt")
            (out / "newest").write_bytes(Path("last.pt").read_bytes())
            os.unlink("logs"), os.mkdir("logs"), Path("logs", attempt).touch()
            sys.exit(attempt == "1")
    """
    group = run(
        script, saves_to=["last.pt", "logs/"], retries=1, processes=1, replicas={"worker": 1}
    )
    assert (group.code, group.attempts) == ("succeeded", 2)
    assert (group.output / "last.pt").read_bytes() == (group.output / "newest").read_bytes()
    assert {path.name for path in group.output.glob("logs/*")} == {"1", "2"}


def test_an_older_model_does_not_pass_for_one_that_could_not_be_kept(run):
    script = """
        save(), save("draft"), os.replace("draft", "last.pt"), (out / "last.pt").mkdir()
    """
    group = run(script, saves_to=["last.pt"], processes=1, replicas={"worker": 1})
    assert "last.pt cannot be kept as output" in group.failure["last_lines"][-1]


def test_a_secret_is_hidden_as_json_writes_it(run):
    script = """
        for escapes in (True, False):
            print(json.dumps(os.environ["DB_PASS"], ensure_ascii=escapes))
        sys.exit(1)
    """
    group = run(script, ['DB_PASS=it\'s "密" swordfish'], secrets=["DB_PASS"])
    assert group.failure["last_lines"] == ['"[hidden]"'] * 2


def test_an_optimizer_is_no_model(run):
    assert run("rank or save(out / 'optimizer.pt')").code == "missing_output"


def test_the_trainers_own_files_give_metrics(run):
    group = run("""
        if rank == 0:
            save()
            print("{'eval_loss': '0.6931', 'eval_f1': 0.25, 'epoch': '1'}")
            (out / "all_results.json").write_text('{"eval_loss": 0.693147, "name": "a"}')
            (out / "logs/version_0").mkdir(parents=True)
            (out / "logs/version_0/metrics.csv").write_text("val_acc,top5\\n0.1,0.5\\n0.9,\\n")
            (out / "metrics.json").write_text('{"top5": 0.75}')
    """)
    wanted = {"eval_loss": 0.693147, "eval_f1": 0.25, "epoch": 1, "val_acc": 0.9, "top5": 0.75}
    assert group.metrics == wanted
