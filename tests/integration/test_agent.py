"""The agent's client against the real agent, with this machine as the host."""

import os
from contextlib import closing

import pytest

from trainops.config.environment import load_environment
from trainops.config.pool import Pool
from trainops.errors import ConnectionLost, StageError
from trainops.runners import agent as client
from trainops.runners.remote_folder import RemoteFolder
from trainops.runners.ssh.connection import Connection
from trainops_supervisor import agent, host_agent


@pytest.fixture
def host(tmp_path):
    (tmp_path / "hosts").write_text("server ansible_connection=local\n")
    pool = Pool(load_environment(tmp_path / "hosts"))
    with closing(Connection(pool, "server", str(tmp_path / "work"))) as connection:
        yield connection


def test_a_request_that_hangs_is_named_and_the_next_one_is_answered(host, tmp_path, monkeypatch):
    (tmp_path / "logs").mkdir()
    os.mkfifo(tmp_path / "logs/hung.log")  # Opening it blocks, as on a mount that has hung.
    assert host.find(str(tmp_path / "logs"))
    monkeypatch.setitem(client.SLOW_REQUESTS, agent.read_launch, 0.2)

    with pytest.raises(ConnectionLost, match=r"did not answer within 0.2 s \(read_launch\)"):
        host.call(agent.read_launch, str(tmp_path), 1, {}, {})

    assert host.call(host_agent.is_held, str(tmp_path / "alive")) is False


def test_a_copy_reports_every_piece_so_that_its_size_has_no_limit(host, tmp_path, monkeypatch):
    (tmp_path / "output").mkdir()
    weights = os.urandom(3 * agent.MOST_BYTES)
    (tmp_path / "output/model").write_bytes(weights)
    (tmp_path / "output/best").symlink_to("model")
    assert host.facts
    lines, read_line = [], host._read_line
    monkeypatch.setattr(host, "_read_line", lambda s: lines.append(read_line(s)) or lines[-1])

    assert host.call(agent.copy_folder, str(tmp_path / "output"), str(tmp_path / "run/output"))

    assert lines.count(b"") >= 3  # The time limit starts anew with each line.
    assert (tmp_path / "run/output/model").read_bytes() == weights
    assert str((tmp_path / "run/output/best").readlink()) == "model"


def test_a_copy_that_fails_leaves_no_half(host, tmp_path):
    (tmp_path / "output").mkdir()
    (tmp_path / "output/model").write_text("weights")
    os.mkfifo(tmp_path / "output/pipe")

    with pytest.raises(client.AgentError, match="pipe is not a regular file"):
        host.call(agent.copy_folder, str(tmp_path / "output"), str(tmp_path / "run/output"))

    assert list((tmp_path / "run").iterdir()) == []
    assert host.call(agent.copy_folder, str(tmp_path / "none"), str(tmp_path / "run/o")) is False


@pytest.mark.parametrize(
    "reply",
    [{"logs": {"../../escaped": "x"}, "state": {}}, {"logs": {}, "state": {"../escaped": {}}}],
)
def test_a_name_from_the_other_side_cannot_leave_the_copy(tmp_path, reply):
    class Broken:
        def call(self, *_):
            return reply

    with pytest.raises(StageError, match="outside it"):
        RemoteFolder(Broken(), "/runs/run", tmp_path / "copy").sync(1, with_logs=True)

    assert not (tmp_path / "escaped").exists()
