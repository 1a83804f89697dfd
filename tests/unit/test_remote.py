import socket
import subprocess

from trainops.config.environment import load_environment
from trainops.remote import ports
from trainops.remote.ssh import Ssh


def test_free_ports_differ_and_leave_out_one_that_is_taken(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as server:
        taken, free = server.getsockname()[1], ports.free_ports(3)
        monkeypatch.setattr(ports, "CANDIDATES", [taken, *free])

        assert len(set(free)) == 3
        assert sorted(ports.free_ports(4)) == sorted(free)


def test_a_password_helper_that_a_crash_left_unfinished_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINOPS_CACHE", str(tmp_path))
    (tmp_path / "ssh-askpass").touch()
    variables = f"ansible_password='open sesame' ansible_control_path_dir={tmp_path}"
    (tmp_path / "hosts").write_text(f"far ansible_host=127.0.0.1 {variables}\n")

    env = Ssh.to(load_environment(tmp_path / "hosts"), "far").env

    assert subprocess.check_output([env["SSH_ASKPASS"]], env=env) == b"open sesame\n"
