import json
import os
import subprocess
import sys

import pytest

from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.errors import InputError
from trainops.provision import access


@pytest.fixture
def cluster_with(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINOPS_HOME", str(tmp_path / "home"))

    def build(python):
        host = {"ansible_connection": "local", "ansible_python_interpreter": python}
        groups = {"all": {"children": {"trainers": {"hosts": {"here": host}}}}}
        (tmp_path / "hosts.yml").write_text(json.dumps(groups))
        return Cluster(load_environment(tmp_path / "hosts.yml"))

    return build


@pytest.mark.parametrize("python", [sys.executable, "auto_silent", "/usr/bin/env python3"])
def test_the_probe_takes_each_way_that_ansible_names_a_python(cluster_with, python):
    access.probe(cluster_with(python), ["here"], "3.8")

    with pytest.raises(InputError, match=r"here: .* is Python 3\.\d+\n  Install Python 4\.0"):
        access.probe(cluster_with(python), ["here"], "4.0")


def test_a_host_without_its_python_is_told_so_and_not_taken_to_be_busy(cluster_with, tmp_path):
    cluster = cluster_with(f"{tmp_path}/python3")

    with pytest.raises(InputError, match=r"here: has no \S+/python3"):
        access.probe(cluster, ["here"], "3.8")
    with pytest.raises(InputError, match="here: did not answer when asked to lock"):
        access.lock_until_exit(cluster, os.getpid())


def test_the_lock_of_a_killed_playbook_is_free_before_anybody_reaps_it(cluster_with, monkeypatch):
    cluster = cluster_with(sys.executable)
    monkeypatch.setattr(access, "_lock_hosts", lambda *_: [])  # Not this machine's /var/lib.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as first:
        access.lock_until_exit(cluster, first.pid)
        with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as second:
            with pytest.raises(InputError, match="another bootstrap"):
                access.lock_until_exit(cluster, second.pid)

            first.kill()
            access.lock_until_exit(cluster, second.pid)
