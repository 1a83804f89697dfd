"""Runs over SSH that lose a host or a card, with no command watching."""

import json
import re
from pathlib import Path
from uuid import uuid4

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import final, script_job
from tests.lab import states
from trainops.lab import layout, power

# Each replica notes every step on the NAS. Only the first saves checkpoints, and all load them.
COUNTS = """
    import socket
    nas, host = Path(Path("nas").read_text()), socket.gethostname()
    attempt = os.environ["TRAINOPS_ATTEMPT"]
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    step = int((out / "step").read_text()) if (out / "step").exists() else 0
    table = os.environ.get("RANK_TABLE_FILE")
    seen = {"host": host, "step": step, "env": dict(os.environ)}
    seen["table"] = table and json.loads(Path(table).read_text())
    (nas / "draft").with_suffix("." + me).write_text(json.dumps(seen))
    (nas / "draft").with_suffix("." + me).replace(nas / f"{me}.{attempt}")
    print("on", host)
    while not (nas / "go").exists():
        step += 1
        with open(nas / "steps", "a") as steps:
            print(me, attempt, file=steps)
        if me == "worker-0":
            save("step", step)
        time.sleep(0.05)
    save(me), save()
"""
SETTINGS = {"trainops_runner": "hosts", "trainops_grace": 10}
LEFT = "pgrep -fa '[t]rainops_supervisor|[t]rain.py'; docker ps -q; ls /dev/shm"


class Run:
    def __init__(self, lab, settings=(), script=COUNTS, **keys):
        self.lab, self.nas = lab, layout.NAS / f"failover-{uuid4().hex[:6]}"
        self.nas.mkdir(), self.nas.chmod(0o777)
        site = states.reach(lab, states.NPU).variant(**SETTINGS, **dict(settings))
        self.env = ("--env", site)
        job = script_job(lab, script, **{"replicas": {"worker": 2}, "retries": 2, **keys})
        (job / "nas").write_text(f"/srv/nas/{self.nas.name}")
        self.started = lab.json("deploy", *self.env, "--job", job, "--detach")
        self.id = self.started["id"]
        lab.undo.callback(lab, "stop", self.id, *self.env)

    def seen(self, replica, attempt):
        """What a replica found when it began an attempt."""
        path = self.nas / f"{replica}.{attempt}"
        wait_for(path.exists, seconds=120)
        return json.loads(path.read_text())

    def train(self, replica="worker-1", attempt=1):
        path, line = self.nas / "steps", f"{replica} {attempt}\n"
        wait_for(lambda: path.exists() and path.read_text().count(line) > 10, seconds=120)

    def finish(self):
        (self.nas / "go").touch()
        ended = final(self.lab, self.id, *self.env)
        assert ended["state"] == "succeeded", ended["reason"]
        attempts = [line.split()[1] for line in (self.nas / "steps").read_text().splitlines()]
        assert attempts == sorted(attempts), "an attempt wrote after the next had begun"
        return ended

    def left_over(self, hosts=layout.HOSTS):
        return "".join(self.lab.on(host, f"set +e; {LEFT}") for host in hosts)


@pytest.fixture
def new_run(lab):
    states.reach(lab, states.NPU)
    return lambda *words, **keys: Run(lab, *words, **keys)


def test_a_run_moves_from_a_host_that_is_powered_off_and_every_command_follows(lab, new_run):
    run = new_run(inputs={"digits": "s3://samples/mnist/"})
    assert (run.started["hosts"], run.started["spares"]) == (["node1", "node2"], ["node3"])
    run.train()
    assert not run.left_over(["node3"])

    with power.powered_off("node2"):
        lead, moved = run.seen("worker-0", 2), run.seen("worker-1", 2)
        assert (moved["host"], moved["step"]) == ("node3", lead["step"])
        assert lead["step"] > 10
        for each in (lead, moved):
            workers = json.loads(each["env"]["TF_CONFIG"])["cluster"]["worker"]
            assert [w.partition(":")[0] for w in workers] == ["10.213.0.11", "10.213.0.13"]
        inside = ("sh", "-c", 'hostname; ls "$TRAINOPS_INPUT_DIGITS" | wc -l')
        said = lab("exec", run.id, *run.env, "--role", "worker-1", "--", *inside).stdout
        assert said.split() == ["node3", "4"]
        assert lab.json("status", run.id, *run.env)["hosts"] == ["node1", "node3"]
        ended = run.finish()
        fetched = Path(lab.json("fetch", run.id, *run.env)["output_dir"])
        logs = lab("logs", run.id, *run.env).stdout
        lab("report", run.id, *run.env, "--out", lab.folder / "report.html")

    assert (fetched / "worker-1").exists()
    assert re.findall(r"worker-1 \| on (\S+)", logs) == ["node2", "node3"]
    assert [each["reason"] for each in ended["restarts"]] == ["worker-1 was lost on node2"]
    assert ended["seconds_lost"] >= 18
    assert "worker-1 was lost on node2" in (lab.folder / "report.html").read_text()
    assert not run.left_over()
    lab("deploy", *run.env, "--job", script_job(lab, "save()"))  # So that `latest` lets go of it.
    lab("delete", run.id, *run.env, "--yes")
    run.lab.undo.pop_all()
    assert not any(
        lab.on(h, f"ls /home/ops/trainops/lab/runs | grep {run.id} || :") for h in layout.HOSTS
    )


def test_a_host_that_was_frozen_or_cut_off_writes_nothing_when_it_is_back(lab, new_run):
    lab.damage("node1", "install -d -o ops /srv/nas/shared", undo="rm -rf /srv/nas/shared")
    run = new_run({"trainops_work_dir": "/srv/nas/shared"})
    run.train()
    with power.frozen("node2"):
        run.train(attempt=2)
    with power.cut_off("node3"):
        run.train(attempt=3)

    assert [run.seen("worker-1", n)["host"] for n in (1, 2, 3)] == ["node2", "node3", "node2"]
    assert run.finish()["attempts"] == 3
    wait_for(lambda: not run.left_over())


def test_in_docker_a_dead_ssh_costs_one_retry_and_a_drained_spare_is_not_used(lab, new_run):
    run = new_run({"trainops_docker": True}, script=IN_DOCKER)
    wait_for(lambda: "attempt 1 on node2" in lab("logs", run.id, *run.env).stdout)
    lab.on("node1", "pkill -9 -f '^ssh .*[t]rainops_supervisor.host'")
    wait_for(lambda: "attempt 2 on node2" in lab("logs", run.id, *run.env).stdout)
    lab.undo.callback(lab, "drain", "node3", *run.env, "--undo")
    assert lab.json("drain", "node3", *run.env)["stopped"] == []

    with power.powered_off("node2"):
        ended = final(lab, run.id, *run.env)

    assert (ended["state"], ended["attempts"], ended["hosts"]) == ("succeeded", 3, ["node1"])
    assert not run.left_over()


IN_DOCKER = """
    import socket
    print("attempt", os.environ["TRAINOPS_ATTEMPT"], "on", socket.gethostname())
    if os.environ["TRAINOPS_ATTEMPT"] != "3":
        wait("never")
    save()
"""


def test_a_run_leaves_failed_cards_even_on_its_first_host_and_waits_for_a_reboot(lab, new_run):
    run = new_run(resources={"npu": 8}, retries=3)
    assert run.started["spares"] == ["node3"]
    assert [node["used"]["cards"] for node in lab.json("top", *run.env)["nodes"]] == [8, 8, 0]
    run.train()

    lab.damage("node1", "ascend-stand-in health.3=Critical", undo="ascend-stand-in clear")
    lab.on("node1", "pkill -9 -f '[t]rain.py'")
    lead, other = run.seen("worker-0", 2), run.seen("worker-1", 2)
    assert (lead["host"], other["host"], lead["table"]) == ("node3", "node2", other["table"])
    assert lead["step"] > 10
    servers = [(s["server_id"], s["device"][0]["rank_id"]) for s in lead["table"]["server_list"]]
    assert servers == [("10.213.0.13", "0"), ("10.213.0.12", "8")]
    wait_for(lambda: not run.left_over(["node1"]))
    assert [node["used"]["cards"] for node in lab.json("top", *run.env)["nodes"]] == [0, 8, 8]

    with power.powered_off("node2"):
        waiting = wait_for(lambda: lab.json("status", run.id, *run.env)["reason"])
    assert "node2 cannot be reached" in waiting
    assert run.seen("worker-1", 3)["host"] == "node2"

    assert lab.json("stop", run.id, *run.env)["attempts"] == 3
    (run.nas / "go").touch()
    resumed = lab.json("resume", run.id, *run.env)
    assert (resumed["hosts"], len(resumed["restarts"])) == (["node3", "node2"], 2)
    assert int(Path(resumed["output_dir"], "step").read_text()) > lead["step"]


def test_a_job_that_hangs_on_a_failed_card_takes_another_and_a_broken_spare_is_a_warning(
    lab, new_run
):
    lab.damage(
        "node2",
        "install -d -o ops -m 0 /home/ops/trainops/lab/runs",
        undo="chmod 755 /home/ops/trainops/lab/runs",
    )
    hangs = COUNTS.replace("        step += 1", "        step += 1; attempt > '1' or wait('never')")
    run = new_run(script=hangs, replicas={"worker": 1}, resources={"npu": 1}, max_stall="15s")
    assert run.started["spares"] == ["node3"]
    assert any(text.startswith("node2: left out") for text in run.started["warnings"])
    before = run.seen("worker-0", 1)["env"]["DEVICE_ID"]

    lab.damage("node1", f"ascend-stand-in health.{before}=Alarm", undo="ascend-stand-in clear")
    after = run.seen("worker-0", 2)

    card = after["env"]["DEVICE_ID"]
    assert (after["host"], after["table"]["server_list"][0]["device"][0]["device_id"]) == (
        "node1",
        card,
    )
    assert card != before
    run.train("worker-0", 2)
    assert run.finish()["cards"] == {"node1": [int(card)]}
