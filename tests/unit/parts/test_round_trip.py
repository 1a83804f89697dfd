"""Split and join, through the library."""

import ast
import hashlib
import os
import random
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.unit.parts.helpers import DATA, cat, contents, edit_index, flip, refusal, swap, write
from trainops.config import values
from trainops.config.sizes import bytes_in
from trainops_parts import streams
from trainops_parts.index import SCRIPT_NAME
from trainops_parts.join import join, original
from trainops_parts.split import split


@pytest.mark.parametrize(
    ("size", "sizes"),
    [(0, [0]), (1, [1]), (1000, [1000]), (1001, [1000, 1]), (3000, [1000, 1000, 1000])],
)
def test_parts_are_full_and_none_is_spare(here, size, sizes):
    write(here, {"预训练 模型.pth": DATA[:size]})
    split("预训练 模型.pth", 1000, "分块")
    assert [path.stat().st_size for path in sorted(here.glob("分块/part*"))] == sizes
    assert original("分块") == ("预训练 模型.pth", False)
    assert join("分块", "新/模型").warnings == []
    assert (here / "新/模型").read_bytes() == cat("分块") == DATA[:size]


NAMES = st.text("ab模型 .-\\\"'\n", min_size=1, max_size=60).filter(lambda n: n not in (".", ".."))
TREES = st.recursive(
    st.binary(max_size=1500), lambda t: st.dictionaries(NAMES, t, max_size=3), max_leaves=6
)


def plant(path, tree):
    if isinstance(tree, bytes):
        path.write_bytes(tree)
        return
    path.mkdir()
    for name, branch in tree.items():
        plant(path / name, branch)


@settings(max_examples=60)
@given(NAMES, TREES, st.integers(100, 3000), st.integers(1, 2000), st.integers(0, 10**6))
def test_anything_comes_back_and_any_flipped_bit_is_named(name, tree, size, chunk, spot):
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(streams, "CHUNK", chunk)
        plant(Path("in"), {name: tree})
        index = split(f"in/{name}", size, "parts").made
        assert original("parts") == (name, isinstance(tree, dict))
        assert hashlib.sha256(cat("parts")).hexdigest() == index.sha256
        for part in index.parts:
            data = Path("parts", part.name).read_bytes()
            assert (len(data), hashlib.sha256(data).hexdigest()) == (part.size, part.sha256)
            assert part.size <= size
        join("parts", f"out/{name}")
        assert contents(Path("out")) == contents(Path("in"))
        if index.size:
            victim = index.parts[spot % len(index.parts)].name
            flip(Path("parts", victim), spot)
            assert refusal(join, "parts", "again").startswith(f"parts: {victim} is corrupt")


@pytest.mark.parametrize(
    ("harm", "named"),
    [
        (lambda p: (p / "part0002").unlink(), "part0002 is missing"),
        (lambda p: (p / "part0004").unlink(), "part0004 is missing"),
        (lambda p: os.truncate(p / "part0003", 7), "part0003 is cut short (7 of 1,000 bytes)"),
        (lambda p: os.truncate(p / "part0004", 501), "part0004 is too long (501 of 500 bytes)"),
        (lambda p: flip(p / "part0001"), "part0001 is corrupt"),
        (
            lambda p: swap(p / "part0001", p / "part0002"),
            "part0001 is swapped (it holds the bytes of part0002); part0002 is swapped",
        ),
        (lambda p: swap(p / "part0002", p / "part0004"), "part0002 is swapped"),
        (
            lambda p: (flip(p / "part0003"), (p / "part0001").unlink()),
            "part0001 is missing; part0003 is corrupt",
        ),
        (lambda p: edit_index(p, lambda d: d.update(sha256="0" * 64)), "each part has its"),
    ],
)
def test_a_fault_is_named_and_nothing_appears(parts, harm, named):
    harm(parts)
    assert refusal(join, "parts", "new/folder/out").startswith(f"parts: {named}")


def test_cat_joins_more_than_9999_parts(here):
    data = random.Random(2).randbytes(10_001)
    write(here, {"big": data})
    split("big", 1, "parts")
    assert (here / "parts/part00001").exists()
    assert cat("parts") == data
    assert join("parts", "out").sha256 == hashlib.sha256(data).hexdigest()


def test_a_size_with_no_unit_is_caught(here):
    os.truncate(here / "model.bin", 10**7)
    assert "200,000 parts of 50 bytes" in refusal(split, "model.bin", 50, "parts")


@pytest.mark.parametrize(
    ("text", "size"), [("80MB", 80_000_000), ("80MiB", 83_886_080), ("1.5 ki", 1536), ("7", 7)]
)
def test_sizes_mean_what_they_do_in_a_job(text, size):
    assert bytes_in(text) == values.size(text) == size


def test_only_a_tiny_size_is_exceeded_by_the_script_and_that_is_said():
    assert split("model.bin", 40_000, "roomy").warnings == []
    assert max(path.stat().st_size for path in Path("roomy").iterdir()) <= 40_000
    (warning,) = split("model.bin", 1000, "tight").warnings
    assert warning.startswith(f"{SCRIPT_NAME} needs")


def test_the_modules_in_the_script_do_not_shadow_each_other(parts):
    body = ast.parse((parts / SCRIPT_NAME).read_text()).body
    names = [node.name for node in body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    names += [node.targets[0].id for node in body if isinstance(node, ast.Assign)]
    assert [name for name, count in Counter(names).items() if count > 1] == []
