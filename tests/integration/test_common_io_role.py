"""The role under ansible-playbook, on real interpreters. The vendor's wheels are stand-ins."""

import hashlib
import json
import os
import subprocess
import sys
import zipfile
from functools import cache
from pathlib import Path

import pytest

from tests.stand_in import ACCESS_ID, ACCESS_KEY, StandIn
from trainops import paths
from trainops.config.bundle import Bundle
from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.images import conda
from trainops.images.lock import Pins, this_platform
from trainops.images.python_env import python_for
from trainops.provision.common_io import needs
from trainops.provision.platforms import Platform

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(this_platform() != "linux-64", reason="the vendor's are for x86-64"),
]

VENDOR = {
    "2.7": "common_io-0.1.0-cp27-cp27mu-linux_x86_64.whl",
    "3.6": "common_io-0.3.0-cp36-cp36m-linux_x86_64.whl",
    "3.7": "common_io-0.2.0-cp37-cp37m-linux_x86_64.whl",
    "default": "common_io-0.4.2+tunnel-py2.py3-none-any.whl",
}


@cache
def conda_python(version):
    return python_for(Pins(conda=conda.solve([f"python {version}.*"], "linux-64"), packages=[]))


class Header:
    """This machine as a header node, with a home folder of its own."""

    def __init__(self, folder):
        self.folder, self.home = folder, folder / "home"
        self.home.mkdir()
        self.config = self.home / ".odps_config.ini"
        self.env = os.environ | {"HOME": str(self.home), "TRAINOPS_CACHE": str(paths.cache())}
        self.variables = {
            "trainops_maxcompute_endpoint": "http://127.0.0.1:9/api",
            "trainops_maxcompute_access_id": ACCESS_ID,
            "trainops_maxcompute_access_key": ACCESS_KEY,
            "trainops_common_io_wheels": {},
        }

    def python(self, version):
        """Like a system's Python: the cached standard library, in a prefix with no pip."""
        prefix, real = self.folder / f"usr-{version}", conda_python(version).resolve()
        library = Path("lib", f"python{version}")
        (prefix / library / "site-packages").mkdir(parents=True)
        for entry in (real.parent.parent / library).iterdir():
            if entry.name != "site-packages":
                (prefix / library / entry.name).symlink_to(entry)
        program = prefix / f"python{version}"
        program.write_text(f'#!/bin/sh\nPYTHONHOME="{prefix}" exec "{real}" "$@"\n')
        program.chmod(0o755)
        return self.listed(program)

    def venv(self):
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", self.home / "v"], check=True)
        self.listed("~/v/bin/python")
        return self.home / "v/bin/python"

    def listed(self, program):
        self.variables.setdefault("common_io_interpreters", []).append(str(program))
        return program

    def pin(self, key, code="", requires=()):
        """A wheel of the vendor's name, whose common_io says which one it is."""
        path = self.folder / VENDOR[key]
        info = "-".join(path.name.split("-")[:2]) + ".dist-info"
        with zipfile.ZipFile(path, "w") as wheel:
            wheel.writestr("common_io/__init__.py", f"WHEEL = {path.name!r}\n{code}\n")
            wheel.writestr("common_io/vendor_only.py", "")
            wheel.writestr(f"{info}/METADATA", "".join(f"Requires-Dist: {r}\n" for r in requires))
        pinned = {"source": path.name, "sha256": hashlib.sha256(path.read_bytes()).hexdigest()}
        self.variables["trainops_common_io_wheels"][key] = pinned
        self.variables["trainops_common_io"] = "vendor"

    def inventory(self):
        host = {"ansible_connection": "local", "ansible_python_interpreter": sys.executable}
        groups = {"all": {"vars": self.variables, "children": {"header": {"hosts": {"h1": host}}}}}
        (self.folder / "hosts.yml").write_text(json.dumps(groups, indent=1))
        return self.folder / "hosts.yml"

    def cluster(self):
        return Cluster(load_environment(self.inventory()))

    def play(self, *options, fails=False):
        # Without the preflight, whose lock is one for the whole machine.
        playbook = self.folder / "play.yml"
        playbook.write_text("[{hosts: header, roles: [common_io]}]")
        program = Path(sys.executable).with_name("ansible-playbook")
        done = subprocess.run(
            [program, "-i", self.inventory(), playbook, *options],
            cwd=paths.SOURCE,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        said = done.stdout + done.stderr
        assert bool(done.returncode) == fails, said[-5000:]
        assert ACCESS_KEY not in said
        assert ACCESS_ID not in said
        return " ".join(said.split())

    def says(self, python, code):
        done = subprocess.run([python, "-c", code], env=self.env, cwd="/", capture_output=True)
        return (done.stdout or done.stderr).decode().strip()


@pytest.fixture
def header(tmp_path):
    return Header(tmp_path)


def give_package(python, name, version):
    [site] = python.parent.parent.glob("lib/python*/site-packages")
    (site / f"{name}-{version}.dist-info").mkdir()
    (site / f"{name}.py").write_text("WHOSE = 'the host'\n")


def test_each_python_gets_the_vendors_wheel_that_fits_and_only_once(header):
    pythons = {version: header.python(version) for version in ("2.7", "3.6", "3.7")}
    pythons["default"] = header.venv()
    for key in pythons:
        # Compiled, so it loads only if it was fetched for the right ABI.
        header.pin(key, "import markupsafe._speedups", requires=["markupsafe"])

    header.play("-vvv", "--diff")

    for key, python in pythons.items():
        assert header.says(python, "import common_io; print(common_io.WHEEL)") == VENDOR[key]
    assert len(list(header.home.glob(".local/lib/*/site-packages/*.pth"))) == 3
    assert f"access_key={ACCESS_KEY}\n" in header.config.read_text()
    assert header.config.stat().st_mode & 0o777 == 0o600
    assert "changed=0" in header.play("-vvv", "--diff")


def test_check_mode_says_what_it_would_do_and_does_none_of_it(header):
    python = header.venv()
    header.pin("default")

    said = header.play("--check", "--diff")

    assert f"install {VENDOR['default']}" in said
    assert "changed=2" in said
    assert "No module named" in header.says(python, "import common_io")
    assert not header.config.exists()


def test_ours_replaces_the_vendors_and_verify_reads_a_row_through_it(header, tmp_path):
    python = header.python("3.6")
    header.pin("3.6")
    header.play()

    with StandIn(tmp_path / "stand-in") as stand_in:
        header.variables |= {
            "trainops_common_io": "trainops",
            "trainops_maxcompute_endpoint": stand_in.endpoint,
            "trainops_probe_table": stand_in.add_table("people", "id,name\n1,Ada\n"),
        }
        assert f"replace {VENDOR['3.6']} with trainops_common_io" in header.play("--diff")
        assert "No module named" in header.says(python, "import common_io.vendor_only")
        assert not list(header.home.glob(".odps_config.ini.2*")), "our own file needs no backup"

        assert "on h1] PASSED" in run_verify(header)
        assert stand_in.requests("rowrange")
        header.config.unlink()
        assert f"{python} on h1 cannot read a row" in run_verify(header)


def test_verify_reads_from_this_machine_where_no_host_has_common_io(header, tmp_path):
    with StandIn(tmp_path / "stand-in") as stand_in:
        header.variables |= {
            "common_io_interpreters": [],
            "trainops_maxcompute_endpoint": stand_in.endpoint,
            "trainops_probe_table": stand_in.add_table("people", "id,name\n1,Ada\n"),
        }
        assert "[this machine] PASSED" in run_verify(header)
        assert stand_in.requests("rowrange")


def run_verify(header):
    invoke = Path(sys.executable).with_name("invoke")
    command = [invoke, "verify", "--env", header.inventory(), "--only", "table_row"]
    done = subprocess.run(command, cwd=paths.SOURCE, env=header.env, capture_output=True, text=True)
    return " ".join((done.stdout + done.stderr).split())


def test_a_bundle_is_all_that_it_takes(header):
    python = header.python("3.7")
    header.pin("3.7", "import six", requires=["six"])
    header.variables["trainops_bundle"] = "bundle"
    assert "lacks common_io/x86_64/python3.7.zip" in header.play(fails=True)

    cluster = header.cluster()
    for need in needs(cluster, {"h1": Platform("debian", "12", "amd64")}):
        Bundle.of(cluster).add(need)
    (header.folder / VENDOR["3.7"]).unlink()
    header.env |= {"UV_OFFLINE": "1", "TRAINOPS_CACHE": str(header.folder / "empty")}
    header.play()

    assert header.says(python, "import common_io; print(common_io.six.__name__)") == "six"


def test_the_hosts_own_packages_and_account_are_kept(header):
    python = header.venv()
    give_package(python, "six", "1.16.0")
    header.config.write_text("access_id=mine\n")
    header.pin("default", "import six", requires=["six"])

    header.play()

    assert header.says(python, "import six; print(six.WHOSE)") == "the host"
    assert not list(header.home.glob("v/lib/*/site-packages/trainops-common-io/six*"))
    [backup] = header.home.glob(".odps_config.ini.2*")
    assert backup.read_text() == "access_id=mine\n"


def test_a_wheel_that_does_not_import_leaves_the_one_before_it_in_place(header):
    python = header.venv()
    header.pin("default")
    header.play()
    header.pin("default", "import libtunnel")
    header.listed("python9")

    said = header.play(fails=True)

    assert "No module named 'libtunnel'" in said
    assert "python9 was not found" in said
    assert header.says(python, "import common_io; print(common_io.WHEEL)") == VENDOR["default"]
