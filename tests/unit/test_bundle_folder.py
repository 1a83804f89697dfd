import json
import os
import shutil
import threading
from pathlib import Path

import pytest

from tests.conftest import wait_for
from trainops.config import checksums
from trainops.config.bundle import Bundle, Need
from trainops.errors import InputError
from trainops_store.journal import settled_stamp

FIXTURE = Path(__file__).parents[1] / "fixtures/format-1/bundle"


def need(path="files/a", text="one", origin=None, **about):
    def make(target):
        target.write_text(text)

    return Need(path, about, make, lambda: origin)


def problems(findings):
    return {Path(finding.where).name: finding.problem for finding in findings}


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "bundle"


def test_a_bundle_in_format_1_opens_and_verifies():
    bundle = Bundle(FIXTURE)
    assert bundle.verify() == []
    assert not bundle.wants(need("programs/amd64/kubectl", version="1.34.3"))


def test_keys_of_a_later_release_survive_a_build(folder):
    shutil.copytree(FIXTURE, folder)
    index = json.loads((folder / "index.json").read_text())
    (folder / "index.json").write_text(json.dumps(index | {"signed_by": "ops"}))
    Bundle(folder).add(need())
    assert json.loads((folder / "index.json").read_text())["signed_by"] == "ops"


def test_every_kind_of_damage_is_listed_at_once(folder):
    for name in ("gone", "short", "flipped", "sound"):
        Bundle(folder).add(need(name))
    (folder / "gone").unlink()
    (folder / "short").write_text("o")
    (folder / "flipped").write_text("One")
    assert problems(Bundle(folder).verify()) == {
        "gone": "is missing from the bundle",
        "short": "has 1 bytes, and should have 3",
        "flipped": "does not match its checksum",
    }


def test_a_large_file_is_read_again_once_it_changes_or_a_day_has_passed(folder, monkeypatch):
    monkeypatch.setenv("TRAINOPS_CACHE", str(folder.parent / "cache"))
    Bundle(folder).add(need("large", "1" * 2**20))
    read, real = [], checksums.sha256
    monkeypatch.setattr(checksums, "sha256", lambda path: read.append(path) or real(path))

    def verify():
        wait_for(lambda: settled_stamp((folder / "large").stat()))
        return problems(Bundle(folder, is_thorough=False).verify()), len(read)

    assert (verify(), verify()) == (({}, 1), ({}, 1))
    (note,) = (folder.parent / "cache/checksums").iterdir()
    os.utime(note, (0, 0))
    assert verify() == ({}, 2)

    before = (folder / "large").stat()
    (folder / "large").write_text("2" * 2**20)
    os.utime(folder / "large", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert verify() == ({"large": "does not match its checksum"}, 3)


def test_more_packages_meet_a_need_for_fewer_and_not_the_reverse(folder):
    bundle = Bundle(folder)
    bundle.add(need(packages=["a", "b"]))
    assert bundle.lacks([need(packages=["b"])]) == []
    assert bundle.lacks([need(packages=["b", "c"])])[0].problem == "lacks files/a with c"


@pytest.mark.parametrize(("origin", "is_wanted"), [("old", False), ("new", True), (None, False)])
def test_a_file_is_made_again_only_if_its_source_is_here_and_differs(folder, origin, is_wanted):
    Bundle(folder).add(need(origin="old"))
    assert Bundle(folder).wants(need(origin=origin)) == is_wanted


def test_an_interrupted_build_keeps_the_old_file(folder):
    def interrupted(target):
        target.write_text("ha")
        raise KeyboardInterrupt

    Bundle(folder).add(need())
    with pytest.raises(KeyboardInterrupt):
        Bundle(folder).add(Need("files/a", {}, interrupted))
    assert Bundle(folder).verify() == []
    assert (folder / "files/a").read_text() == "one"


def test_a_second_writer_waits_and_keeps_the_work_of_the_first(folder):
    first, second, waiting = Bundle(folder), Bundle(folder), threading.Event()
    assert second.index.files == {}

    def rival():
        with second.writing(waiting.set):
            second.add(need("second"))

    thread = threading.Thread(target=rival)
    with first.writing(pytest.fail):
        thread.start()
        assert waiting.wait(30)
        first.add(need("first"))
    thread.join()
    assert list(Bundle(folder).index.files) == ["first", "second"]


@pytest.mark.parametrize("path", ["../outside", "/outside", "files/../../outside", ""])
def test_an_index_cannot_name_a_path_outside_its_folder(tmp_path, path):
    entry = {"sha256": "0" * 64, "size": 1, "about": {}}
    (tmp_path / "index.json").write_text(json.dumps({"format": 1, "files": {path: entry}}))
    with pytest.raises(InputError, match="not a path inside the bundle"):
        Bundle(tmp_path).verify()


def test_a_link_out_of_the_bundle_is_neither_trusted_nor_written_through(folder, tmp_path):
    Bundle(folder).add(need())
    (folder / "files").symlink_to((folder / "files").rename(tmp_path / "elsewhere"))
    assert "leads out" in problems(Bundle(folder).verify())["a"]
    with pytest.raises(InputError, match="leads out"):
        Bundle(folder).add(need(text="two"))
    assert (tmp_path / "elsewhere/a").read_text() == "one"


@pytest.mark.parametrize(
    ("text", "said"), [('{"format": 2}', "newer trainops"), ('{"form', "is damaged")]
)
def test_a_newer_index_is_told_from_a_damaged_one(tmp_path, text, said):
    (tmp_path / "index.json").write_text(text)
    with pytest.raises(InputError, match=said):
        Bundle(tmp_path).verify()


def test_a_program_that_lost_its_executable_bit_can_still_be_run(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINOPS_CACHE", str(tmp_path / "cache"))
    Bundle(folder).add(need("programs/amd64/kubectl"))
    assert not os.access(folder / "programs/amd64/kubectl", os.X_OK)
    program = Bundle(folder).runnable("programs/amd64/kubectl")
    assert os.access(program, os.X_OK)
    assert program.read_text() == "one"
