"""Split and join, where something is already in the way."""

import os
import shutil
from pathlib import Path

import pytest

from tests.unit.parts.helpers import DATA, cat, contents, flip, refusal, write
from trainops_parts.errors import RefusedError
from trainops_parts.index import SCRIPT_NAME
from trainops_parts.join import PartsError, join
from trainops_parts.split import split


class TestUsedPlaces:
    def test_a_stale_part_is_left_out(self, parts):
        write(parts, {"part0005": b"stale"})
        assert "part0005" in join("parts", "out").warnings[0]
        assert Path("out").read_bytes() == DATA
        assert "another split: part0005" in refusal(split, "model.bin", 1000, "parts")

    @pytest.mark.parametrize("data", [DATA[:1500], DATA[::-1]], ids=["shorter", "same size"])
    def test_another_split_is_replaced_only_when_asked(self, here, parts, data):
        write(here, {"model.bin": data, "parts/notes.txt": b"mine"})
        assert "--overwrite" in refusal(split, "model.bin", 1000, "parts")
        split("model.bin", 1000, "parts", overwrite=True)
        assert cat(parts) == data
        assert join("parts", "out").warnings == []
        assert (parts / "notes.txt").read_bytes() == b"mine"

    def test_the_same_split_again_mends_the_parts(self, parts):
        before = contents(parts)
        flip(parts / "part0001")
        (parts / "part0002").unlink()
        split("model.bin", 1000, "parts")
        assert contents(parts) == before

    def test_an_edited_script_is_kept(self, parts):
        write(parts, {SCRIPT_NAME: b"edited"})
        assert "kept" in split("model.bin", 1000, "parts").warnings[0]
        assert (parts / SCRIPT_NAME).read_bytes() == b"edited"

    @pytest.mark.parametrize("name", ["partners.csv", "part0001/inside"])
    def test_what_cat_would_take_for_a_part_is_never_removed(self, here, name):
        write(here / "parts", {name: b"mine"})
        assert "not a split's file" in refusal(split, "model.bin", 1000, "parts", overwrite=True)

    def test_the_source_is_never_replaced(self, parts):
        assert "file to split" in refusal(split, "parts/part0001", 100, "parts", overwrite=True)

    @pytest.mark.parametrize("files", [{"out": b"x"}, {"out": DATA[::-1]}, {"out/in": b"x"}])
    def test_join_replaces_nothing(self, here, parts, files):
        write(here, files)
        assert refusal(join, "parts", "out").startswith("out: ")

    def test_joining_twice_changes_nothing(self, parts):
        assert not join("parts", "out").was_there
        inode = Path("out").stat().st_ino
        assert join("parts", "out").was_there
        assert Path("out").stat().st_ino == inode

    def test_two_commands_cannot_write_one_target(self, parts):
        def meanwhile(done, total):
            with pytest.raises(RefusedError, match="another command"):
                join("parts", "out")
            seen.append((done, total))

        seen = []
        join("parts", "out", meanwhile)
        assert seen[-1] == (3500, 3500)
        assert Path("out").read_bytes() == DATA

    @pytest.mark.parametrize("moves", range(1, 6))
    def test_a_split_cut_short_at_the_end_is_no_shorter_file(self, parts, monkeypatch, moves):
        def replace(source, target):
            if next(left, None) is None:
                raise KeyboardInterrupt
            Path(source).rename(target)

        left = iter(range(moves))
        shutil.rmtree(parts)
        with monkeypatch.context() as patch:
            patch.setattr(os, "replace", replace)
            with pytest.raises(KeyboardInterrupt):
                split("model.bin", 1000, "parts")
        assert "part0004 is missing" in refusal(join, "parts", "out")
        split("model.bin", 1000, "parts")
        assert cat(parts) == DATA

    def test_a_file_that_is_still_written_is_refused(self, here):
        def grow(done, total):
            os.truncate("model.bin", 5000)

        with pytest.raises(PartsError, match="changed while it was read"):
            split("model.bin", 1000, "parts", progress=grow)
        assert not (here / "parts").exists()
