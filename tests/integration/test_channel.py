"""The control channel between real supervisors, under what a network and a volume do to it."""

import json
import shutil
import signal
import socket
import struct
import threading
import time
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path

import pytest

from tests.conftest import wait_for
from tests.supervisors import UNTIL_GO, Supervisors
from trainops.plan import Channel
from trainops.remote.ports import free_ports
from trainops_supervisor import agent, folder, hub, relay, state


@pytest.fixture
def launch(tmp_path):
    with ExitStack() as stack:
        yield lambda *words, **keys: stack.enter_context(Supervisors(tmp_path, *words, **keys))


class Proxy:
    """Carries connections to a port, and resets them on demand."""

    def __init__(self, port):
        self.port, self.sockets = port, []
        self.listener = socket.create_server(("127.0.0.1", 0))
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self):
        while self.sockets:
            with suppress(OSError), self.sockets.pop() as each:
                each.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        while self.listener.fileno() >= 0:
            with suppress(OSError), ExitStack() as stack:
                near = stack.enter_context(self.listener.accept()[0])
                far = socket.create_connection(("127.0.0.1", self.port))
                stack.pop_all()
                self.sockets += [near, far]
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self._copy, args=pair, daemon=True).start()

    def _copy(self, source, target):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
            target.shutdown(socket.SHUT_WR)


def apart(run, name="elsewhere"):
    """A folder that has the launch's token and nothing else, as another SSH host has."""
    own = folder.Launch(str(run.top / name), 1)
    Path(own.dir).mkdir(parents=True)
    shutil.copy(Path(run.launch.dir, run.plan.token_file), own.dir)
    return own


def test_a_run_needs_no_file_of_another_supervisors(launch):
    (port,) = free_ports(1)
    run = launch(channel=Channel("127.0.0.1", port, "127.0.0.1"))
    members = [run.start(f"worker-{n}", run_dir=apart(run, f"host{n}").run_dir) for n in (1, 2)]
    run.start("worker-0")
    run.wait_for_starts(1)

    assert run.finish() == ("succeeded", 1)
    assert [member.wait(60) for member in members] == [0, 0]


def test_resets_lose_no_line_of_a_relayed_log_and_cost_no_retry(launch):
    (port,) = free_ports(1)
    proxy = Proxy(port)
    channel = Channel(*proxy.listener.getsockname(), "127.0.0.1", ["worker-1"])
    script = f"for n in $(seq 40); do seq ${{n}}000 ${{n}}049; sleep 0.05; done; {UNTIL_GO}"
    run = launch(script, count=2, channel=channel)
    own = apart(run)
    member = run.start("worker-1", run_dir=own.run_dir)
    wait_for(Path(own.plan).exists)
    folder.write(
        str(run.plan_file), replace(run.plan, channel=replace(channel, port=port)).as_json()
    )
    run.start("worker-0")
    while min(run.starts()) == 0:
        time.sleep(0.2)
        proxy.reset()

    assert run.finish() == ("succeeded", 1)
    assert member.wait(60) == 0
    assert run.log("worker-1") == Path(own.log("worker-1")).read_text() == run.log("worker-0")
    assert folder.read(own.verdict)["state"] == "succeeded"
    proxy.listener.close()


def test_members_find_a_replaced_lead_and_start_again_together(launch):
    run = launch(retries=1)
    run.start()
    run.wait_for_starts(1)
    run.processes["worker-0"].kill()
    run.start("worker-0")
    run.wait_for_starts(2)

    assert run.finish() == ("succeeded", 2)
    assert run.starts() == [2, 2, 2]


def test_a_replacement_that_sees_an_old_report_does_not_join_an_attempt_half_way(launch):
    run = launch()
    run.start()
    run.wait_for_starts(1)
    run.processes["worker-1"].kill(), run.processes["worker-1"].wait()
    Path(run.launch.report("worker-1")).unlink()
    run.start("worker-1")

    assert run.verdict() == ("replica_lost", 1)
    assert run.starts() == [1, 1, 1]


def test_a_supervisor_that_was_given_up_for_dead_makes_way_for_its_replacement(launch):
    run = launch(retries=1)
    run.start()
    run.wait_for_starts(1)
    old = run.processes["worker-1"]
    run.start("worker-1")

    assert old.wait(60) == 128 + signal.SIGTERM
    run.wait_for_starts(2)
    assert run.finish() == ("succeeded", 2)


def test_a_silent_member_is_lost(launch):
    run = launch(silence=3)
    run.start()
    run.wait_for_starts(1)
    run.processes["worker-2"].send_signal(signal.SIGSTOP)

    assert run.verdict() == ("replica_lost", 1)
    assert run.failure["source"] == "worker-2"


def test_a_lead_that_was_frozen_blames_nobody(launch):
    run = launch(silence=6)
    run.start()
    run.wait_for_starts(1)
    for process in run.processes.values():
        process.send_signal(signal.SIGSTOP)
    time.sleep(7)
    for process in run.processes.values():
        process.send_signal(signal.SIGCONT)
        time.sleep(0.5)

    assert run.finish() == ("succeeded", 1)


def test_a_member_whose_storage_hangs_is_not_lost(launch):
    run = launch(f"[ $ME = worker-1 ] && mkfifo ../logs/$ME.log; echo hello; {UNTIL_GO}", silence=4)
    run.start()
    run.wait_for_starts(1)
    time.sleep(6)
    assert Path(run.launch.log("worker-1")).read_text() == "hello\n"  # Its writer has waited.

    assert run.finish() == ("succeeded", 1)


def test_a_stop_arrives_though_the_lead_cannot_see_its_file(launch):
    run = launch()
    run.start()
    run.wait_for_starts(1)
    elsewhere = apart(run)
    for name in ("plan", "order"):
        shutil.copy(getattr(run.launch, name), elsewhere.dir)

    agent.request_stop(elsewhere.stop)

    assert run.verdict() == ("stopped", 1)
    assert not Path(run.launch.stop).exists()


def test_a_plan_with_no_channel_and_no_token_still_runs(launch):
    run = launch()
    released = {k: v for k, v in run.plan.as_json().items() if k not in ("channel", "token_file")}
    folder.write(str(run.plan_file), released)
    # The lead then listens on the address of its host's name.
    named = ("unshare", "--user", "--map-root-user", "--uts", "sh", "-c")
    run.start(before=(*named, 'hostname localhost && exec "$@"', "sh"))
    run.wait_for_starts(1)

    assert run.finish() == ("succeeded", 1)


def test_a_channel_that_is_blocked_is_named(launch):
    run = launch(count=2, silence=4, retries=3)
    run.start("worker-0")
    run.start("worker-1", before=("unshare", "--user", "--map-root-user", "--net"))

    assert run.verdict() == ("channel_blocked", 1)
    assert (
        "worker-1 cannot reach the lead at 127.0.0.1:{1}".format(*run.hub())
        in run.failure["reason"]
    )
    assert "network policy" in run.failure["reason"]
    assert run.processes["worker-1"].wait(60) == 0
    assert run.starts() == [0, 0]


def test_a_replica_without_the_runs_storage_starts_nothing_and_writes_nothing(launch, capfd):
    run = launch(count=1)
    own_disk = run.top / "own-disk/runs/run"
    (own_disk / "output").mkdir(parents=True)

    assert run.start(run_dir=own_disk).wait(60) == 3
    assert capfd.readouterr().err.startswith("mount_failed: ")
    assert [path.name for path in own_disk.rglob("*")] == ["output"]
    assert run.starts() == [0]


def is_closed(connection):
    connection.settimeout(60)
    with suppress(ConnectionError):
        while connection.recv(1 << 16):
            pass
    return True


def test_strangers_cost_the_lead_little_and_the_run_nothing(launch):
    run = launch()
    run.start("worker-0", "worker-1")
    address, lead = run.hub(), run.processes["worker-0"].pid
    greeting = {"name": "worker-2", "process": "x", "nonce": "1", "proof": "0" * 64}
    odd = [greeting, greeting | {"name": []}, greeting | {"proof": "é"}, {"stop": True}, []]
    for data in (b"x" * 100_000, b"\xff\n", b"[" * 500 + b"\n", *map(relay.encode, odd)):
        with socket.create_connection(address) as stranger, suppress(ConnectionError):
            stranger.sendall(data)
            assert is_closed(stranger)
    with pytest.raises(ConnectionError):
        relay.Connection(address, b"another run's token", relay.VISITOR)

    with ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(address)) for _ in range(300)]
        assert is_closed(idle[200])
        assert len(list(Path(f"/proc/{lead}/fd").iterdir())) < hub.MOST_STRANGERS + 20
        assert len(list(Path(f"/proc/{lead}/task").iterdir())) <= 3
        run.start("worker-2")
        run.wait_for_starts(1)
    assert run.finish() == ("succeeded", 1)


def test_the_lead_listens_on_one_address(launch):
    run = launch()
    run.start("worker-0")

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.2", run.hub()[1]))


def test_a_member_takes_no_order_from_a_lead_without_the_token():
    def impostor():
        with listener.accept()[0] as connection, connection.makefile("rb") as lines:
            connection.sendall(relay.encode({"nonce": "1"}))
            said.append(lines.readline())
            connection.sendall(relay.encode({"proof": json.loads(said[0])["proof"]}))

    said = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=impostor, daemon=True).start()
        with pytest.raises(ConnectionError, match="not this run's lead"):
            relay.Connection(listener.getsockname(), b"the-token", "worker-1")
    assert b"the-token" not in said[0]


@pytest.mark.parametrize("name", ["worker-0", "worker-1"])
def test_a_supervisor_that_died_short_of_memory_is_not_retried(launch, name):
    run = launch(retries=3)
    run.start()
    run.wait_for_starts(1)
    run.processes[name].kill(), run.processes[name].wait()
    folder.write(run.launch.shortage(name), {"process": name, "limit": 80 << 20})
    run.start(name)

    assert run.verdict() == ("out_of_memory", 1)
    assert run.failure["reason"] == f"{name} ran out of memory (limit 80 MiB)"
    assert run.starts() == [1, 1, 1]


def test_a_peers_error_does_not_hide_that_memory_ran_out(launch):
    run = launch(f"{UNTIL_GO}; exit 1", silence=6, retries=3)
    run.start()
    run.wait_for_starts(1)
    run.processes["worker-1"].kill(), run.processes["worker-1"].wait()
    folder.write(run.launch.shortage("worker-1"), {"process": "worker-1", "limit": None})

    assert run.finish() == ("out_of_memory", 1)
    assert state.read(run.launch.verdict)["failure"]["source"] == "worker-1"


def test_a_new_lead_does_not_take_a_member_that_is_near_its_limit_for_dead(launch):
    run = launch(retries=1)
    run.start()
    run.wait_for_starts(1)
    folder.write(run.launch.shortage("worker-1"), {"process": "worker-1", "limit": None})
    run.processes["worker-0"].terminate(), run.processes["worker-0"].wait()
    run.start("worker-0")
    wait_for(lambda: min(run.starts()) == 2 or Path(run.launch.verdict).exists())

    assert run.finish() == ("succeeded", 2)


@pytest.mark.parametrize("is_frozen", [False, True])
def test_a_lead_that_was_given_up_for_dead_makes_way_for_its_replacement(launch, is_frozen):
    run = launch(retries=1)
    run.start()
    run.wait_for_starts(1)
    old, before = run.processes["worker-0"], run.hub()
    old.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)
    run.start("worker-0")
    wait_for(lambda: run.hub() != before)
    old.send_signal(signal.SIGCONT)

    assert old.wait(60) == 128 + signal.SIGTERM
    run.wait_for_starts(2)
    assert run.finish() == ("succeeded", 2)


def test_a_new_lead_takes_the_old_ones_port_in_case_it_cannot_write_another(launch):
    run = launch(retries=1)
    run.start()
    run.wait_for_starts(1)
    before = run.hub()
    run.processes["worker-0"].kill(), run.processes["worker-0"].wait()
    run.start("worker-0")
    run.wait_for_starts(2)

    assert run.hub() == before


@pytest.mark.parametrize("name", ["worker-0", "worker-1"])
def test_a_deleted_token_does_not_keep_a_replacement_out(launch, name):
    run = launch(retries=1, silence=6)
    folder.write(str(run.plan_file), replace(run.plan, token_file="").as_json())
    run.start()
    run.wait_for_starts(1)
    Path(run.launch.dir, "token").unlink()
    run.processes[name].terminate(), run.processes[name].wait()
    run.start(name)
    run.wait_for_starts(2)

    assert run.finish() == ("succeeded", 2)


def test_a_replacement_whose_channel_is_blocked_is_named_too(launch):
    run = launch(count=2, silence=4, retries=3)
    run.start()
    run.wait_for_starts(1)
    run.processes["worker-1"].terminate(), run.processes["worker-1"].wait()
    run.start("worker-1", before=("unshare", "--user", "--map-root-user", "--net"))

    assert run.verdict() == ("channel_blocked", 2)
