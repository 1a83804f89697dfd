"""A real coordinator, keepers and supervisors. Its hosts are folders here, and `ssh` is a script.

tests/lab/ssh/test_failover.py has real hosts, which can be switched off.
"""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from tests.conftest import ROOT, wait_for
from tests.supervisors import plan_of
from trainops.plan import Channel
from trainops_supervisor import folder, host, host_agent, hosts_file, restarts, tree

ADDRESSES = {"a": "127.0.0.1", "b": "127.0.0.2", "c": "127.0.0.3"}
# Like ssh, it passes no signal on, and exits 255 if it cannot connect.
SSH = """
import os, subprocess, sys, threading
*_, address, script = sys.argv
if os.path.exists(f"{sys.argv[1]}/down-{address}"):
    sys.exit(255)
far = subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, bufsize=0)
def pass_on():
    while data := os.read(0, 65536):
        os.write(far.stdin.fileno(), data)
    far.stdin.close()
threading.Thread(target=pass_on, daemon=True).start()
status = far.wait()
os._exit(255 if status < 0 else status)
"""
TRAIN = """
echo "$ME on ${TRAINOPS_RUN_HOST%%:*} calls $PEERS"; echo $$ >"pid-$ME"; echo >>"starts-$ME"
until [ -e go ]; do sleep 0.05; done; echo weights >model
"""


class Run(ExitStack):
    """worker-0 on a, and worker-1 on b."""

    def __init__(self, top, script=TRAIN, hosts="abc", retries=2, may_share=False, wait=600):
        super().__init__()
        self.top, run_dir = top, top / "run"
        self.launch, self.output = folder.Launch(str(run_dir), 1), run_dir / "output"
        self.output.mkdir(parents=True)
        (run_dir / "logs").mkdir()
        (run_dir / "runtime").symlink_to(ROOT / "runtime")
        port, *self.ports = host_agent.free_ports(3)
        plan = plan_of(script, self.output, 2, retries=retries, channel=Channel("", port))
        plan = replace(plan, env={"PEERS": "first.marker,second.marker"}, broken_grace_seconds=1)
        self.request = {
            "run": {
                "id": "run",
                "run_dir": str(run_dir),
                "container": None,
                "secrets_dir": str(top / "none"),
            },
            "plan": plan.as_json() | {"host_wait_seconds": wait},
            "rank_table": None,
            "parts": [self._part(0, "a", "first.marker"), self._part(1, "b", "second.marker")],
            "may_share": may_share,
            "hosts": {name: self._host(name) for name in hosts},
            "addresses": ADDRESSES,
            "drained": {"host": "a", "files": {str(top / f"drained-{h}"): h for h in hosts}},
            "keeper": {"launch": 1, "services": [], "secrets_dir": "secrets"},
            "secret_files": {"lead": {}, "other": {}},
        }

    def _part(self, number, name, marker):
        own = {"replicas": [f"worker-{number}"], "ports": [self.ports[number]], "memory": 0}
        return {"host": name, "offer": 0, "offers": None, "marker": marker, **own}

    def _host(self, name):
        (home := self.top / name).mkdir()
        keeper = f'rm -rf {home}/secrets; cd {home} && exec "$0" -m trainops_supervisor.keeper'
        return {
            "python": sys.executable,
            "ssh": [sys.executable, "-c", SSH, str(self.top)],
            "own_address": ADDRESSES[name],
            "storage": "shared",
            "has_models": True,
            "keepers": {"[]": ["sh", "-c", keeper, sys.executable]},
        }

    def start(self):
        (path := self.top / "request.json").write_text(json.dumps(self.request))
        command = [sys.executable, "-m", "trainops_supervisor.coordinator", path]
        env = {"PATH": os.defpath, "PYTHONPATH": str(ROOT / "runtime"), tree.MARK: str(self.top)}
        with Path(self.launch.log("supervisor")).open("ab") as log:
            self.process = self.enter_context(subprocess.Popen(command, env=env, stderr=log))
        self.callback(tree.kill_all, self.processes)
        return self

    def processes(self):
        return [p for top in (self.top, self.top / "run") for p in tree.marked(tree.MARK, str(top))]

    def on(self, name):
        return tree.marked(host.MARK, f"{name}:{self.launch.run_dir}")

    def find(self, text, among=None):
        found = []
        for pid in among or self.processes():
            with suppress(OSError):
                found += [pid] if text in Path(f"/proc/{pid}/cmdline").read_text() else []
        return found

    def switch_off(self, name):
        """Its processes all die, and its ssh says that the connection has ended."""
        (self.top / f"down-{ADDRESSES[name]}").touch()
        tree.send(self.find("supervisor.host", self.on(name)), signal.SIGKILL)
        tree.kill_all(lambda: self.on(name))

    def kill_keeper(self, name):
        tree.send(self.find("supervisor.keeper", self.on(name)), signal.SIGKILL)

    def wait_for_starts(self, count):
        paths = [self.output / f"starts-worker-{number}" for number in (0, 1)]

        def have_started():
            assert self.process.poll() is None, self.log("supervisor")
            return all(path.exists() and len(path.read_text()) == count for path in paths)

        wait_for(have_started)

    def news(self):
        return hosts_file.read(self.launch) or {}

    def finish(self):
        (self.output / "go").touch()
        return self.verdict()

    def verdict(self):
        self.process.wait(120)
        wait_for(lambda: not self.processes())
        verdict = folder.read(self.launch.verdict)
        self.failure = verdict["failure"]
        return (self.failure or {"code": "succeeded"})["code"], verdict["attempts"]

    def log(self, name):
        return Path(self.launch.log(name)).read_text()


@pytest.fixture
def new_run(tmp_path):
    with ExitStack() as stack:
        yield lambda *words, **keys: stack.enter_context(Run(tmp_path, *words, **keys))


def started(run):
    run.start().wait_for_starts(1)
    wait_for(
        lambda: "calls" in run.log("worker-1") if Path(run.launch.log("worker-1")).exists() else 0
    )
    return run


def test_a_lost_host_is_replaced_and_blamed_though_its_peer_failed_first(new_run):
    run = started(new_run())
    run.switch_off("b")
    os.kill(int((run.output / "pid-worker-0").read_text()), signal.SIGKILL)
    run.wait_for_starts(2)

    assert run.finish() == ("succeeded", 2)
    assert run.news()["hosts"] == ["a", "c"]
    assert run.log("worker-1").splitlines() == [
        "worker-1 on b calls 127.0.0.1,127.0.0.2",
        "worker-1 on c calls 127.0.0.1,127.0.0.3",
    ]
    assert "worker-0 on a calls 127.0.0.1,127.0.0.3" in run.log("worker-0")
    (restart,) = restarts.read(folder.read(run.launch.order))
    assert restart["reason"] == "worker-1 was lost on b"
    assert restart["until"] > restart["since"]


def test_a_replica_whose_supervisor_is_frozen_is_killed_before_its_replacement_starts(new_run):
    alone = 'exec 9>"lock-$ME"; flock -n 9 || touch twin'
    run = started(new_run(f"trap '' TERM; {alone}; {TRAIN}"))
    frozen = run.find("trainops_supervisor", run.on("b"))
    tree.send(frozen, signal.SIGSTOP)
    run.wait_for_starts(2)
    tree.send(frozen, signal.SIGCONT)

    assert run.finish() == ("succeeded", 2)
    assert not (run.output / "twin").exists()
    assert (run.output / "starts-worker-1").read_text() == "\n\n"


def test_a_dead_ssh_costs_one_retry_and_no_host(new_run):
    run = started(new_run())
    tree.send(run.find("BatchMode"), signal.SIGKILL)
    run.wait_for_starts(2)

    assert run.finish() == ("succeeded", 2)
    assert run.news()["hosts"] == ["a", "b"]


def test_a_killed_rank_is_retried_where_it_was_by_the_same_supervisors(new_run):
    run = started(new_run())
    before = run.find("supervisor.keeper")
    os.kill(int((run.output / "pid-worker-1").read_text()), signal.SIGKILL)
    run.wait_for_starts(2)

    assert run.find("supervisor.keeper") == before
    assert run.finish() == ("succeeded", 2)
    assert "worker-1 was killed by SIGKILL; retry 1 of 2" in run.log("supervisor")


def test_the_first_hosts_keeper_is_started_again(new_run):
    run = started(new_run())
    run.kill_keeper("a")
    run.wait_for_starts(2)

    assert run.finish() == ("succeeded", 2)


def test_a_keeper_that_trained_and_died_between_two_looks_is_started_again(new_run):
    run = new_run().start()
    wait_for(lambda: all(run.on(h) and run.find("supervisor.keeper", run.on(h)) for h in "ab"))
    run.process.send_signal(signal.SIGSTOP)
    run.wait_for_starts(1)
    run.kill_keeper("a")
    wait_for(lambda: not run.on("a"))
    run.process.send_signal(signal.SIGCONT)
    run.wait_for_starts(2)

    assert run.finish() == ("succeeded", 2)


def test_with_no_spare_the_replicas_share_a_host(new_run):
    run = started(new_run(hosts="ab", may_share=True))
    (run.top / "down-127.0.0.2").touch()
    run.kill_keeper("b")
    run.wait_for_starts(2)

    assert run.finish() == ("succeeded", 2)
    assert run.news()["hosts"] == ["a"]
    assert run.log("worker-1").endswith("worker-1 on a calls 127.0.0.1,127.0.0.1\n")


def test_the_run_waits_until_a_host_is_fit(new_run):
    run = new_run(may_share=True)
    run.request["parts"][1]["memory"] = 1 << 60
    started(run)
    (run.top / "drained-c").write_text('{"is_drained": true}')
    (run.top / "down-127.0.0.2").touch()
    run.kill_keeper("b")
    problem = wait_for(lambda: run.news().get("problem"))
    assert problem.startswith("c is drained; b cannot be reached; a has ")

    with socket.create_server(("127.0.0.1", run.ports[1])):
        (run.top / "down-127.0.0.2").unlink()
        wait_for(lambda: f"b has port {run.ports[1]} in use" in run.news()["problem"])
    run.wait_for_starts(2)

    assert run.finish() == ("succeeded", 2)
    assert run.news()["hosts"] == ["a", "b"]


def test_with_no_host_in_time_the_run_fails_and_says_why(new_run):
    run = started(new_run(hosts="ab", wait=1))
    (run.top / "down-127.0.0.2").touch()
    run.kill_keeper("b")

    assert run.verdict() == ("no_healthy_host", 2)
    assert run.failure["reason"] == "no healthy host was found in 1 s: b cannot be reached"


@pytest.mark.parametrize("fault", ["is down", "cannot start a keeper"])
def test_a_host_that_fails_before_the_start_is_replaced(new_run, fault):
    run = new_run()
    if fault == "is down":
        (run.top / "down-127.0.0.2").touch()
    else:
        run.request["hosts"]["b"]["keepers"]["[]"] = ["false"]
    started(run)

    assert run.finish() == ("succeeded", 1 if fault == "is down" else 2)
    assert run.news()["hosts"] == ["a", "c"]


def test_with_no_retry_a_host_that_has_ended_its_part_ends_the_run(new_run):
    run = started(new_run(retries=0))
    tree.send(run.find("-m\0trainops_supervisor\0", run.on("b")), signal.SIGSTOP)
    run.kill_keeper("b")

    assert run.verdict() == ("replica_lost", 1)
    assert run.failure["reason"] == "worker-1 was lost on b"


def test_nothing_outlives_the_coordinator(new_run):
    run = started(new_run())
    run.process.kill()

    wait_for(lambda: not run.processes())


def test_a_job_that_hangs_on_healthy_hosts_is_not_retried(new_run):
    run = new_run()
    run.request["plan"]["stall_seconds"] = 2

    assert run.start().verdict() == ("no_progress", 1)
