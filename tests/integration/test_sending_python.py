"""A built Python on its way to a host, with this machine as the host."""

import os
import shutil
from contextlib import closing

import pytest

from trainops.config.environment import load_environment
from trainops.config.pool import Pool
from trainops.errors import StageError
from trainops.runners.ssh import install
from trainops.runners.ssh.connection import Connection

PROGRAM = bytes(range(256)) * 4096
"""More than a pipe holds, so tar waits in the middle of it."""


@pytest.fixture
def built(tmp_path):
    for name in ("python/bin", "packages"):
        (tmp_path / "built" / name).mkdir(parents=True)
    (tmp_path / "built/python/bin/python").write_bytes(PROGRAM)
    return tmp_path / "built"


def send(built):
    top = built.parent
    (top / "hosts").write_text("server ansible_connection=local\n")
    with closing(Connection(Pool(load_environment(top / "hosts")), "server", str(top))) as host:
        install._send(host, built, str(top / "work/python"))
    return top / "work/python"


def test_it_arrives_whole_while_another_deploy_links_the_same_package(built, monkeypatch):
    copy = shutil.copyfileobj

    def link_and_copy(source, target, size):
        target.write(source.read(1 << 16))
        os.link(built / "python/bin/python", built.parent / "another")
        copy(source, target, size)

    monkeypatch.setattr(shutil, "copyfileobj", link_and_copy)

    assert (send(built) / "bin/python").read_bytes() == PROGRAM


def test_one_that_cannot_be_read_leaves_nothing_on_the_host(built):
    (built / "packages").rmdir()

    with pytest.raises(StageError):
        send(built)

    assert list((built.parent / "work").iterdir()) == []
