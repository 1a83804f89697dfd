"""Real models of each format, whole and cut at every length."""

import io
import os
import shutil
import zipfile

import pytest

from tests.conftest import ROOT
from trainops_supervisor.failure import Failure
from trainops_supervisor.judge import files
from trainops_supervisor.judge.outputs import Finder

MODELS = ROOT / "tests/fixtures/models"
NEEDED = {
    "torch.pt": ["torch.pt"],
    "torch-legacy.pt": ["torch-legacy.pt"],
    "lightning.ckpt": ["lightning.ckpt"],
    "keras.keras": ["keras.keras"],
    "keras.h5": ["keras.h5"],
    "hf": ["hf/model.safetensors"],
    "hf_sharded": ["hf_sharded/*.safetensors", "hf_sharded/*.index.json"],
    "hf_sharded/*.index.json": ["hf_sharded/*.safetensors"],
    "checkpoint": ["checkpoint/ckpt-1.*"],
    "checkpoint_v1/*.index": ["checkpoint_v1/model.*"],
    "saved_model": ["saved_model/saved_model.pb", "saved_model/variables/*"],
    "**/saved_model_v1/saved_model.pb": ["saved_model_v1/*.pb", "saved_model_v1/variables/*"],
    "saved_model_constant": ["saved_model_constant/saved_model.pb"],
}
SHORTEST = 8
"""A shorter file does not show its format."""


def require(output, pattern, metric_files=("metrics.json",)):
    finder = Finder(str(output), files.scan(str(output)), lambda _: 1, metric_files)
    return finder.require([[pattern]], {})[0].match


def write(top, contents):
    for name, data in contents.items():
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(data)


@pytest.mark.parametrize("pattern", NEEDED)
def test_a_model_is_whole_until_any_of_its_files_is_cut_or_gone(tmp_path, pattern):
    output = shutil.copytree(MODELS, tmp_path / "output")
    assert require(output, pattern)
    for path in (path for needed in NEEDED[pattern] for path in output.glob(needed)):
        whole = path.read_bytes()
        end = len(whole.rstrip() if path.suffix == ".json" else whole)
        shortest = 14 if path.suffix == ".json" else SHORTEST
        for size in {0, end - 1, *range(shortest, end, end // 12 + 1)}:
            path.write_bytes(whole[:size])
            with pytest.raises(Failure, match=r"cut short|empty"):
                require(output, pattern)
        if "." not in pattern and pattern != "hf" and path.suffix not in (".json", ".pb"):
            path.unlink()
            with pytest.raises(Failure, match="missing"):
                require(output, pattern)
        path.write_bytes(whole)


@pytest.mark.parametrize(
    "name",
    [
        *("m.pt", "m.ckpt", "m.keras", "m.h5", "m.safetensors", "m.index", "m.index.json"),
        *("saved_model.pb", "m.bin"),
    ],
)
@pytest.mark.parametrize(
    "data", [b"m\n", b"12345678{ and so on", bytes(999), (MODELS / "torch-legacy.pt").read_bytes()]
)
def test_a_file_of_another_format_passes(tmp_path, name, data):
    (tmp_path / name).write_bytes(data)
    assert require(tmp_path, name) == name


def test_a_cut_archive_that_ends_in_a_whole_one_is_cut(tmp_path):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        archive.write(MODELS / "torch.pt", "inner.npz")
    (tmp_path / "m.keras").write_bytes(data.getvalue()[:-60])
    with pytest.raises(Failure, match="cut short"):
        require(tmp_path, "m.keras")


@pytest.mark.parametrize(
    ("pattern", "contents", "said"),
    [
        ("model", {"model/config.json": "{}", "model/weights": ""}, "weights is empty"),
        ("model", {"model/spiece.model": "1", "model/pytorch_model.bin": ""}, "bin is empty"),
        ("model", {"model/config.json": "{}"}, "alone is no model"),
        ("*", {"metrics.json": "{}"}, "metrics.json alone"),
        ("**/*.json", {"metrics.json": "{}"}, "metrics.json alone"),
        ("*", {"config.json": "{}", "metrics.json": "{}"}, "alone is no model"),
        ("m", {"m/config.json": "{}", "m/tokenizer.json": "{}"}, "alone is no model"),
        ("m", {"m/checkpoint": "x", "m/model.pt.tmp": "1"}, "alone is no model"),
        ("m", {"m/variables/variables.index": "1"}, "saved_model.pb is missing"),
        ("m", {"m/pytorch_model-00001-of-00002.bin": "1"}, "00002-of-00002.bin is missing"),
        ("*", {"metrics.json": "{}", "train.log": "1"}, "alone is no model"),
        ("model/", {"model": "1"}, "has no model/"),
        ("*", {".hidden": "1"}, "has no"),
    ],
)
def test_these_are_no_model(tmp_path, pattern, contents, said):
    write(tmp_path, contents)
    with pytest.raises(Failure, match=said):
        require(tmp_path, pattern)


@pytest.mark.parametrize(
    ("pattern", "contents", "match"),
    [
        ("model[best].bin", {"model[best].bin": "1"}, "model[best].bin"),
        ("metrics.json", {"metrics.json": "{}"}, "metrics.json"),
        ("./model", {"model/trees.json": "{}", "model/_SUCCESS": ""}, "model"),
        ("*", {"a.bin": "1", "metrics.json": "{}", "z.log": "1"}, "a.bin"),
        ("m", {"m/tokenizer_config.json": "{}", "m/tokenizer.json": "{}"}, "m"),
        ("m", {"m/model.bin": "1", "m/cache.index": ""}, "m"),
        ("**/b/*.pb", {"a/a/b/x.pb": "1"}, "a/a/b/x.pb"),
    ],
)
def test_these_are_models(tmp_path, pattern, contents, match):
    write(tmp_path, contents)
    assert require(tmp_path, pattern) == match


def test_a_link_does_not_hide_a_files_format(tmp_path):
    (tmp_path / "e3.pt").write_bytes((MODELS / "torch.pt").read_bytes()[:900])
    (tmp_path / "best").symlink_to("e3.pt")
    with pytest.raises(Failure, match=r"e3\.pt is cut short"):
        require(tmp_path, "best")


def test_a_maze_of_links_and_a_pipe_do_not_hang_the_search(tmp_path):
    for number in range(12):
        write(tmp_path, {f"{number}/w.bin": "1"})
        for other in range(12):
            (tmp_path / f"{number}/to-{other}").symlink_to(f"../{other}")
    (tmp_path / "self").symlink_to("self")
    (tmp_path / "root").symlink_to("/")
    os.mkfifo(tmp_path / "pipe.bin")

    assert len(files.scan(str(tmp_path))) == 12 * 12
    assert require(tmp_path, "**/*.bin").endswith("w.bin")
