"""Parts whose index is damaged or absent."""

import os
from pathlib import Path

import pytest

from tests.conftest import ROOT
from tests.unit.parts.helpers import DATA, contents, edit_index, refusal, write
from trainops_parts.index import INDEX_NAME
from trainops_parts.join import is_split, join, original


class TestIndex:
    @pytest.mark.parametrize(
        ("change", "said"),
        [
            (lambda d: d.update(name="../escaped"), "not that of one file"),
            (lambda d: d.update(name=".."), "not that of one file"),
            (lambda d: d["parts"][0].update(name="../model.bin"), "where part0001 belongs"),
            (lambda d: d["parts"].pop(), "do not add up"),
            (lambda d: d.pop("sha256"), '"sha256" is missing'),
            (lambda d: d.update(format=2), "Upgrade trainops"),
        ],
    )
    def test_a_bad_one_is_refused(self, parts, change, said):
        edit_index(parts, change)
        assert said in refusal(join, "parts", "out")
        assert said in refusal(original, "parts")

    def test_a_cut_one_is_not_taken_for_none(self, parts):
        os.truncate(parts / INDEX_NAME, 30)
        assert refusal(join, "parts", "out").startswith(f"parts/{INDEX_NAME}:3: is not JSON")

    @pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
    def test_windows_may_save_it(self, parts, encoding):
        text = (parts / INDEX_NAME).read_text()
        (parts / INDEX_NAME).write_text(text, encoding, newline="\r\n")
        assert join("parts", "out").verified
        assert Path("out").read_bytes() == DATA

    def test_format_1_opens(self):
        samples = ROOT / "tests/fixtures/format-1/parts"
        assert original(str(samples / "file")) == ("模型.txt", False)
        join(str(samples / "file"), "file")
        assert Path("file").read_text() == "one two three four five\n"
        join(str(samples / "folder"), "folder")
        assert contents(Path("folder")) == {"变量": None, "变量/weights": b"1 2 3\n"}


class TestWithoutIndex:
    def made(self, sizes):
        return write(
            Path("old"), {f"part{number:04}": DATA[:size] for number, size in sizes.items()}
        )

    def test_they_join_with_a_warning(self):
        self.made({1: 9, 2: 9, 3: 4})
        assert original("old") == (None, False)
        assert "not verified" in join("old", "out").warnings[0]
        assert Path("out").read_bytes() == DATA[:9] * 2 + DATA[:4]

    @pytest.mark.parametrize(
        ("sizes", "said"),
        [
            ({1: 9, 3: 9, 7: 4}, "no part0002, part0004 to part0006"),
            ({2: 9, 3: 4}, "no part0001"),
            ({0: 9, 1: 4}, "part0000 does not fit in"),
            ({1: 9, 2: 3, 3: 9, 4: 5}, "part0002 has 3 bytes, where a full part has 9"),
            ({1: 5, 2: 9}, "part0001 has 5 bytes"),
        ],
    )
    def test_a_gap_or_a_short_part_is_an_error(self, sizes, said):
        self.made(sizes)
        assert said in refusal(join, "old", "out")

    @pytest.mark.parametrize(
        ("names", "expected"),
        [
            (["part0001", "part10000"], True),
            ([INDEX_NAME, "notes.txt"], True),
            (["part0001", "labels.csv"], False),
            (["part-00000", "part-00001"], False),
            (["part0001/data"], False),
            ([], False),
        ],
    )
    def test_which_folders_are_splits(self, names, expected):
        Path("some").mkdir()
        write(Path("some"), dict.fromkeys(names, b"x"))
        assert is_split("some") is expected
