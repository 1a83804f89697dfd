"""Collectors of the host's own state: disks, cards and etcd's backups."""

import glob
import os
import re
from typing import Iterator

from trainops_ascend.program import npu_smi
from trainops_ascend.smi_table import WORKING, Unreadable, read_tables
from trainops_exporter.collecting import Failed, output_of
from trainops_exporter.textfile import Sample


def disk(path: str) -> Iterator[Sample]:
    """Debian's node-exporter leaves out all that is under /mnt, so disks are measured here."""
    path = os.path.expanduser(path)
    try:
        found = os.statvfs(path)
    except FileNotFoundError:
        return
    mount = os.path.realpath(path)
    while not os.path.ismount(mount):
        mount = os.path.dirname(mount)
    yield from _space(found, mount, "false")


def shared_storage(path: str, must_be_mounted: bool) -> Iterator[Sample]:
    """Without `must_be_mounted`, the site provides the folder, and it may be inside a mount."""
    found = os.statvfs(path)
    is_mounted = not must_be_mounted or _is_mount_point(path)
    yield Sample("storage_mounted", int(is_mounted), {"mount": path})
    if is_mounted:
        yield from _space(found, path, "true")


def _is_mount_point(path: str) -> bool:
    """os.path.ismount misses a bind mount within one file system."""
    with open("/proc/self/mountinfo", "rb") as mounts:
        points = [line.split()[4] for line in mounts]
    escaped = re.sub(rb"[ \t\n\\]", lambda m: b"\\%03o" % ord(m[0]), os.fsencode(path))
    return os.path.ismount(os.path.realpath(path)) or escaped in points


def _space(found: os.statvfs_result, mount: str, shared: str) -> Iterator[Sample]:
    labels = {"mount": mount, "shared": shared}
    yield Sample("disk_used_bytes", (found.f_blocks - found.f_bfree) * found.f_frsize, labels)
    yield Sample("disk_available_bytes", found.f_bavail * found.f_frsize, labels)
    if found.f_files:
        yield Sample("disk_inodes", found.f_files, labels)
        yield Sample("disk_inodes_available", found.f_favail, labels)


def cards() -> Iterator[Sample]:
    program = npu_smi()
    if program is None:
        return
    try:
        info = read_tables(output_of(program, "info"), "npu-smi info")
    except Unreadable as error:
        raise Failed("{}: {}".format(*error.args)) from error
    yield Sample("cards", len(info.chips), {"vendor": "ascend"})
    for chip in info.chips:
        labels = {"vendor": "ascend", "card": str(chip.id), "model": chip.name}
        health = chip.health.lower()
        yield Sample("card_health", 0 if health == "ok" else 1 if health in WORKING else 2, labels)
        if chip.memory_used_mb is not None and chip.memory_total_mb is not None:
            yield Sample("card_memory_used_bytes", chip.memory_used_mb << 20, labels)
            yield Sample("card_memory_bytes", chip.memory_total_mb << 20, labels)
        if info.lists_processes:
            yield Sample("card_processes", len(chip.pids), labels)


def etcd_backups(folder: str, node: str) -> Iterator[Sample]:
    files = glob.glob(glob.escape("{}/{}-".format(folder, node)) + "????????T??????Z.db")
    yield Sample("etcd_backup_timestamp_seconds", max(map(os.path.getmtime, files), default=0))
