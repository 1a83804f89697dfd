"""A machine that lacks a tool, or that has its own package mirror."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from uv import find_uv_bin

from scripts.make_venv import pip_settings, uv_settings
from trainops import tools
from trainops.errors import InputError


def test_a_task_that_needs_ssh_says_how_to_install_it(cli):
    site = cli.write("site", {"hosts.yml": "header: {hosts: {h1: {ansible_host: 127.0.0.1}}}"})
    cli.env["PATH"] = str(cli.folder)
    [finding] = cli.json("verify", "--env", site, status=2)["findings"]
    assert finding["problem"] == "has no ssh"
    assert " install openssh" in finding["remedy"]


def test_a_missing_program_is_told_from_a_missing_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(FileNotFoundError) as program:
        subprocess.run(["tar"], env={"PATH": str(tmp_path)})
    with pytest.raises(FileNotFoundError) as file:
        os.stat("tar")  # noqa: PTH116
    assert "has no tar\n  Install it: " in str(tools.not_started(program.value))
    assert tools.not_started(file.value) is None


@pytest.mark.parametrize(
    ("release", "uid", "command"),
    [
        ({"ID": "ubuntu", "ID_LIKE": "debian"}, 1000, "sudo apt-get install iproute2"),
        ({"ID": "rocky", "ID_LIKE": "rhel centos fedora"}, 0, "dnf install iproute"),
    ],
)
def test_the_command_suits_the_system_and_the_user(monkeypatch, release, uid, command):
    monkeypatch.setattr("platform.freedesktop_os_release", lambda: release)
    monkeypatch.setattr("os.geteuid", lambda: uid)
    assert tools.how_to_install("ip") == f"Install it: {command}"


@pytest.mark.parametrize(
    "said",
    [
        "error: command 'gcc' failed: No such file or directory",
        "error: [Errno 2] No such file or directory: 'x86_64-linux-gnu-gcc'",
    ],
)
def test_a_build_with_no_compiler_names_it(monkeypatch, tmp_path, said):
    monkeypatch.setenv("PATH", str(tmp_path))
    tools.require_compiler("error: invalid command 'bdist_wheel'")
    with pytest.raises(InputError, match="has no gcc"):
        tools.require_compiler(said)


@pytest.fixture
def mirror():
    """An address on this machine that has no packages, and what it was asked for."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", asked
        server.shutdown()


@pytest.mark.parametrize(
    ("config", "variables", "path"),
    [
        ("[global]\nindex-url = {}/file", {}, "/file/absent/"),
        ("[global]\nindex-url = {}/file", {"PIP_INDEX_URL": "{}/variable"}, "/variable/absent/"),
        ("[install]\nindex-url = {0}/a\nextra-index-url =\n {0}/b\n {0}/c", {}, "/c/absent/"),
        ("[global]\nindex-url = http://127.0.0.1:9\nproxy = {}", {}, "http://127.0.0.1:9/absent/"),
    ],
)
def test_set_up_gives_pips_settings_to_uv(monkeypatch, tmp_path, mirror, config, variables, path):
    address, asked = mirror
    for name in list(os.environ):
        if name.upper().startswith(("PIP_", "UV_")) or name.upper().endswith("_PROXY"):
            monkeypatch.delenv(name)
    (tmp_path / "pip.conf").write_text(config.format(address))
    monkeypatch.setenv("PIP_CONFIG_FILE", str(tmp_path / "pip.conf"))
    for name, value in variables.items():
        monkeypatch.setenv(name, value.format(address))
    # The machine's own pip.conf is read too, and may name indexes that are not ours to ask.
    ours = {key: value for key, value in pip_settings().items() if "127.0.0.1" in value}
    flags, env = uv_settings(ours)
    command = [find_uv_bin(), "pip", "compile", "-", "--no-config", "--no-cache", *flags]
    subprocess.run([*command, f"--python={sys.executable}"], input=b"absent", env=env)
    assert path in asked


def test_pips_certificate_wins_over_the_general_one(monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "/general.pem")
    monkeypatch.setenv("PIP_CERT", "/ours.pem")
    assert uv_settings(pip_settings())[1]["SSL_CERT_FILE"] == "/ours.pem"
