"""What NFS, other volumes and control groups show a supervisor. tests/kernel has the real ones."""

import errno
import io
import os
import subprocess
import sys
from pathlib import Path

import pytest

from trainops.provision.site import mount_unit
from trainops_supervisor import agent, folder, host_agent, memory

MIB = 1 << 20


class Stale(io.BytesIO):
    def read(self, _):
        raise OSError(errno.ESTALE, "Stale file handle")


def test_a_stale_handle_is_tried_again_but_not_for_ever(tmp_path, monkeypatch):
    launch = folder.Launch(str(tmp_path), 1)
    folder.write(launch.order, {"attempt": 2})
    stale = [Stale(), Stale()]
    opener = lambda *words: stale.pop() if stale else Path(words[0]).open("rb")  # noqa: E731, SIM115
    monkeypatch.setattr(folder, "open", opener, raising=False)

    assert folder.read(launch.order) == {"attempt": 2}
    stale += [Stale()]
    assert list(agent.read_launch(str(tmp_path), 1, {}, None)["state"]) == ["launches/1/order.json"]
    stale += [Stale() for _ in range(100)]
    with pytest.raises(OSError, match="Stale"):
        folder.read(launch.order)


def test_hosts_know_a_folder_that_they_share_even_if_it_has_no_links(tmp_path, monkeypatch):
    monkeypatch.delattr(os, "symlink"), monkeypatch.delattr(os, "link")
    one, same, other = (host_agent.filesystem_id(str(tmp_path / name)) for name in "aab")
    assert one == same != other


@pytest.mark.parametrize(
    ("mount", "is_mounted"),
    [
        ("/ /trainops rw - nfs4 nas:/export rw", True),
        ("/team /trainops rw shared:7 - nfs nas:/export rw", True),
        ("/ /trainops rw - xfs /dev/sdb1 rw", True),
        ("/ /trainops rw - fuse.ossfs ossfs rw", True),
        ("/mnt/trainops /trainops rw shared:1 master:2 - ext4 /dev/vda1 rw", False),
        ("/nas /trainops rw - xfs /dev/mapper/data rw", False),
    ],
)
def test_a_folder_of_the_nodes_disk_is_no_mount(tmp_path, mount, is_mounted):
    table = tmp_path / "mountinfo"
    table.write_text(f"1 0 0:1 /k /etc/hosts rw - ext4 /dev/vda1 rw\n2 1 0:2 {mount}\n")
    assert agent.is_mounted("/trainops", str(table)) == is_mounted


def test_a_mounts_unit_has_the_name_that_systemd_gives_it():
    assert mount_unit("/mnt/trainops/") == "mnt-trainops.mount"
    assert mount_unit("/mnt/my-nas 模.x") == r"mnt-my\x2dnas\x20\xe6\xa8\xa1.x.mount"


@pytest.mark.parametrize(
    ("address", "own"),
    [("127.0.0.2", "127.0.0.2"), ("192.0.2.1", "192.0.2.7"), ("localhost", "192.0.2.7")],
)
def test_a_host_behind_nat_or_with_a_loopback_name_listens_where_ssh_came_in(
    tmp_path, monkeypatch, address, own
):
    monkeypatch.setenv("SSH_CONNECTION", "192.0.2.9 50000 192.0.2.7 22")
    assert host_agent.describe(str(tmp_path), address)["own_address"] == own


@pytest.fixture
def kernel(monkeypatch, tmp_path):
    """Takes the text of /proc/self/cgroup, and the files under /sys/fs/cgroup."""

    def show(own, files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))
        proc = {
            "/proc/self/cgroup": own,
            "/proc/meminfo": "MemTotal: 9000000 kB\nMemAvailable: 8000000 kB",
        }
        read = memory._read
        monkeypatch.setattr(memory, "_read", lambda *paths: proc.get(paths[0]) or read(*paths))
        monkeypatch.setattr(memory, "GROUPS", str(tmp_path))
        memory.groups.cache_clear()

    yield show
    memory.groups.cache_clear()


def test_a_bare_process_reads_its_own_group_and_the_lowest_limit_above_it(kernel):
    files = {
        "user/memory.max": 80 * MIB,
        "user/memory.current": 70 * MIB,
        "user/memory.stat": f"active_file {MIB}\ninactive_file {4 * MIB}\n",
        "user/memory.events": "oom_kill 9",
        "user/job/memory.max": "max",
        "user/job/memory.events": "oom 1\noom_kill 2\n",
    }
    kernel("0::/user/job\n", files)
    assert (memory.kills(), memory.limit()) == (2, 80 * MIB)
    assert memory.room(memory._limits()) == (15 * MIB, 80 * MIB, 80 * MIB)


def test_a_container_on_version_1_reads_the_one_group_that_it_sees(kernel):
    files = {
        "memory/memory.limit_in_bytes": MIB,
        "memory/memory.oom_control": "oom_kill_disable 0\noom_kill 3",
    }
    kernel("4:memory:/kubepods/pod1/c\n0::/\n", files)
    assert (memory.kills(), memory.limit()) == (3, MIB)


ENDING = """
import sys
from trainops_supervisor import child, memory, output
memory.groups = lambda: [".", "/"]
script = "echo oom_kill 1 >memory.events; " + sys.argv[1]
started = child.Child(["sh", "-c", script], {}, ".", output.Output("./log", []))
while started.exit_code is None:
    started.work(0.1)
print(started.ran_out_of_memory)
"""


@pytest.mark.parametrize(
    ("script", "is_named"), [("sleep 3; kill -9 $$", "True"), ("sleep 3; exit 1", "False")]
)
def test_in_a_shared_group_another_programs_kill_is_not_blamed(tmp_path, script, is_named):
    said = subprocess.check_output([sys.executable, "-c", ENDING, script], cwd=tmp_path, text=True)
    assert said.strip() == is_named
