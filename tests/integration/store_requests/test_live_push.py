"""Pushes of a folder that is being written."""

import mmap
import os
import time

import pytest

from tests.integration.store_requests.conftest import LARGE
from trainops_store import checksums, errors
from trainops_store.journal import TICK_SECONDS


def test_unchanged_files_cost_a_live_push_no_request_and_no_hashing(bench, monkeypatch):
    bench.write({"large": LARGE, "log": b"1"})
    time.sleep(2 * TICK_SECONDS)
    bench.push(live=True)
    bench.store.requests.clear()
    with monkeypatch.context() as patch:
        patch.delattr(checksums, "md5")
        assert bench.push(live=True).skipped == 2
    assert bench.store.requests == []
    before = (bench.source / "log").stat()
    bench.write({"log": b"2"})
    os.utime(bench.source / "log", ns=(before.st_atime_ns, before.st_mtime_ns))
    bench.push(live=True)
    assert [(r.method, r.key, r.body) for r in bench.store.requests] == [("PUT", "run/log", b"2")]


def test_old_checkpoints_go_only_after_the_new_are_up_and_only_if_they_came_from_here(bench):
    store = bench.store
    store.put("run/theirs", b"1")
    store.put("run/found", b"1")
    bench.write({"ckpt-1": b"1", "found": b"1"})
    bench.push(live=True)
    for name in ("ckpt-1", "found"):
        (bench.source / name).unlink()
    bench.write({"ckpt-2": LARGE})

    bench.once(lambda r: "uploads" in r.query, lambda r: bench.write({"ckpt-2": LARGE[::-1]}))
    summary = bench.push(live=True)
    assert (summary.unsettled, summary.removed, store.uploads) == (1, 0, {})
    assert sorted(store.objects) == ["run/ckpt-1", "run/found", "run/theirs"]

    assert bench.push(live=True).removed == 1
    assert (store.requests[-1].method, store.requests[-1].key) == ("DELETE", "run/ckpt-1")
    assert store.contents() == {"run/ckpt-2": LARGE[::-1], "run/found": b"1", "run/theirs": b"1"}


def test_a_plain_push_removes_nothing_and_refuses_a_file_that_changes(bench):
    bench.write({"old": b"1"})
    bench.push()
    (bench.source / "old").unlink()
    bench.push()
    bench.write({"large": LARGE})
    bench.once(lambda r: "uploads" in r.query, lambda r: bench.write({"large": b"cut"}))
    with pytest.raises(errors.Changed, match="once it is written"):
        bench.push()
    assert (bench.store.contents(), bench.store.uploads) == ({"run/old": b"1"}, {})


@pytest.mark.parametrize("bench", ["s3", "us3"], indirect=True)
def test_a_write_through_mmap_does_not_publish_a_torn_file(bench):
    bench.write({"large": LARGE})
    with (bench.source / "large").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[-1] = 0  # Only a page's first write changes the file's times.
        bench.once(lambda r: "uploads" in r.query, lambda r: memory.__setitem__(-1, 1))
        assert bench.push(live=True).unsettled == 1
    assert (bench.store.objects, bench.store.uploads) == ({}, {})


def test_a_live_push_passes_over_what_vanishes_and_links_that_lead_out(bench, tmp_path):
    bench.write({"best/model": b"1", "vanishes": b"2", "swapped": b"3"})
    (tmp_path / "private").mkdir()
    (tmp_path / "private/key").write_text("secret")
    links = {
        "latest": "best",
        "out": "../private",
        "key": "../private/key",
        "best/up": "..",
        "no": "x",
    }
    for name, target in links.items():
        (bench.source / name).symlink_to(target)
    os.mkfifo(bench.source / "pipe")

    def meddle(done, total):
        if (bench.source / "vanishes").exists():
            (bench.source / "vanishes").unlink()
            (bench.source / "swapped").unlink()
            (bench.source / "swapped").symlink_to("../private/key")

    assert bench.push(live=True, progress=meddle).unsettled == 2
    assert bench.store.contents() == {"run/best/model": b"1", "run/latest/model": b"1"}
