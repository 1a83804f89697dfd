"""Which checkpoint a retry goes on from, and what is set aside."""

import os
import pickle
import shutil

import pytest

from tests.checkpoints import archive, cut, deepspeed, distributed, safetensors, trainer, write
from tests.conftest import ROOT
from trainops_supervisor.checkpoints.aside import Aside
from trainops_supervisor.checkpoints.choosing import Choice
from trainops_supervisor.checkpoints.starting import PLACEHOLDER, with_checkpoint
from trainops_supervisor.folder import Launch

MODELS = ROOT / "tests/fixtures/models"


def pair(step):
    return {f"model-{step}.pt": archive(step=step), f"optim-{step}.pt": archive()}


def by_rank(step):
    return {f"ckpt/step{step}-rank{rank}.pt": archive() for rank in (0, 1)}


def sharded(step):
    shards = {path.name: path.read_bytes() for path in (MODELS / "hf_sharded").glob("model*")}
    rest = {name: data for name, data in trainer(step).items() if "safetensors" not in name}
    return {f"checkpoint-{step}/{name}": data for name, data in shards.items()} | rest


def paddle(step):
    data = pickle.dumps({"w": b"." * 70_000, "b": b"." * 300}, 4)
    return {f"step_{step}.pdparams": data, f"step_{step}.pdopt": data}


LAYOUTS = {
    "trainer": trainer,
    "lora": lambda step: trainer(step, weights="adapter_model.safetensors"),
    "only_model": lambda step: trainer(step, save_only_model=True),
    **{each.__name__: each for each in (sharded, deepspeed, distributed, pair, by_rank, paddle)},
}


@pytest.fixture
def top(tmp_path):
    (tmp_path / "output").mkdir()
    return tmp_path / "output"


def check(top, is_strict=True):
    """Return the newest whole checkpoint's name and step, and the names of the torn ones."""
    choice = Choice(str(top), {}, is_strict)
    newest = (choice.newest.name, choice.step(choice.newest)) if choice.newest else (None, None)
    choice.apply(Aside(Launch(str(top.parent), 1), str(top), 2))
    return *newest, [each.name for each, _ in choice.torn]


def contents(top):
    return sorted(path.read_bytes() for path in top.rglob("*") if path.is_file())


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("is_strict", [True, False])
def test_a_cut_in_any_file_falls_back_to_the_checkpoint_before(top, layout, is_strict):
    old, new = LAYOUTS[layout](90), LAYOUTS[layout](100)
    write(top, old, new)
    assert check(top, is_strict)[1:] == (100, [])
    for name, data in ((name, data) for name, data in new.items() if data and name != "latest"):
        for size in (0, 15, len(data) // 3, len(data.rstrip()) - 1):
            write(top, new, {name: data[:size]})
            _, step, torn = check(top, is_strict)
            assert len(torn) == 1, (name, size)
            assert step == 90 or (not is_strict and layout in ("pair", "by_rank"))
            assert not (top / name).exists()
            assert all((top / each).exists() for each in old)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_copy_that_lacks_any_needed_file_is_torn(top, layout):
    old, new = LAYOUTS[layout](90), LAYOUTS[layout](100)
    optional = ("config.json", "training_args.bin", "latest", "__2_0.distcp", "index.json")
    for name in (name for name in new if not name.endswith(optional)):
        write(top, old, new)
        (top / name).unlink()
        assert check(top)[1] == 90, name


def test_a_trainers_first_checkpoint_is_torn_until_its_state_is_written(top):
    files = list(trainer(10).items())
    for count in (0, 1, *range(3, len(files))):
        (top / "checkpoint-10").mkdir()
        write(top, dict(files[:count]))
        assert check(top) == (None, None, ["checkpoint-10"]), count


def test_a_sole_checkpoint_needs_its_optimizer_unless_it_was_saved_without(top):
    write(top, {n: d for n, d in trainer(10).items() if not n.endswith((".pt", ".pth"))})
    assert check(top) == (None, None, ["checkpoint-10"])
    write(top, trainer(10, save_only_model=True))
    assert check(top) == ("checkpoint-10", 10, [])


def test_nothing_is_deleted_and_a_second_check_changes_nothing(top):
    write(
        top, trainer(1), trainer(2), trainer(3), {"checkpoint-3/checkpoint-is-incomplete.txt": b""}
    )
    cut(top / "checkpoint-2/optimizer.pt")
    before = contents(top.parent)

    assert check(top) == ("checkpoint-1", 1, ["checkpoint-3", "checkpoint-2"])
    assert check(top) == ("checkpoint-1", 1, [])
    assert [path.name for path in top.iterdir()] == ["checkpoint-1"]
    assert (top.parent / "set-aside/launch-1-attempt-2/checkpoint-2/optimizer.pt").exists()
    assert contents(top.parent) == before


@pytest.mark.parametrize("is_link", [False, True])
def test_lightnings_last_leads_to_a_whole_checkpoint(top, is_link):
    whole, newer = archive(epoch=0, global_step=9), archive(epoch=1, global_step=18)
    write(top, {"c/epoch=0-step=9.ckpt": whole, "c/epoch=1-step=18.ckpt": newer[:99]})
    last = top / "c/last.ckpt"
    last.symlink_to("epoch=1-step=18.ckpt") if is_link else last.write_bytes(newer[:50])

    assert check(top)[:2] == ("c/epoch=0-step=9.ckpt", 9)
    assert (last.read_bytes(), last.is_symlink()) == (whole, is_link)


def test_a_link_to_a_folder_is_led_to_the_whole_one(top):
    write(top, distributed(1), distributed(2))
    (top / "last").symlink_to("step_2")
    (top / "first.ckpt").symlink_to("step_1")
    cut(top / "step_2/.metadata")

    assert check(top) == ("step_1", 1, ["step_2"])
    assert (top / "last").resolve() == top / "step_1"


def test_among_many_cached_files_the_newest_is_checked(top):
    names = [f"cache/{letter}{other}.pt" for letter in "abcdefghijklm" for other in "nopqrstuvwxyz"]
    write(top, dict.fromkeys(names, archive()))
    cut(top / names[150])
    for name in {*names} - {names[150]}:
        os.utime(top / name, (1, 1))
    assert check(top) == (None, None, [names[150]])


@pytest.mark.parametrize("latest", [b"global_step20", b"", b"global_st", b"global_step2"])
def test_deepspeeds_latest_names_a_whole_checkpoint(top, latest):
    write(top, deepspeed(10), deepspeed(20), {"latest": latest})
    cut(top / "global_step20/mp_rank_00_model_states.pt")

    assert check(top) == ("global_step10", 10, ["global_step20"])
    assert (top / "latest").read_text() == "global_step10"


def test_deepspeed_has_not_finished_a_checkpoint_that_latest_does_not_name(top):
    write(top, deepspeed(20), deepspeed(10))
    assert check(top) == ("global_step10", 10, ["global_step20"])


def test_tensorflows_state_file_names_a_whole_checkpoint(top):
    for path in (MODELS / "checkpoint_v1").glob("model.*"):
        for step in ("2", "4"):
            shutil.copy(path, top / path.name.replace("ckpt-2", f"ckpt-{step}"))
    lines = ['model_checkpoint_path: "model.ckpt-{}"\n']
    lines += [f'all_model_checkpoint_paths: "model.ckpt-{step}"\n' for step in (2, 4)]
    (top / "checkpoint").write_text("".join(lines).format(4))
    assert check(top, is_strict=False) == ("model.ckpt-4.index", 4, [])
    (top / "model.ckpt-4.data-00001-of-00002").unlink()

    assert check(top, is_strict=False) == ("model.ckpt-2.index", 2, ["model.ckpt-4.index"])
    assert (top / "checkpoint").read_text() == "".join(lines[:2]).format(2)


@pytest.mark.parametrize(
    ("names", "newest"),
    [
        (["ckpt_10.pt", "ckpt_9.pt"], "ckpt_10.pt"),
        (["epoch=10-loss=0.10.ckpt", "epoch=9-loss=0.99.ckpt"], "epoch=10-loss=0.10.ckpt"),
        (["ep10.pt", "ep9.pt"], "ep10.pt"),
        (["checkpoint.pth.tar", "model_best.pth.tar"], "checkpoint.pth.tar"),
        (["model.pt", "optimizer.pt", "tokens.pt"], "model.pt"),
        (["epoch_3/model.pt", "model.pt"], "epoch_3"),
        (["epoch_1/model.pt", *(f"epoch_{n}/sample.png" for n in (2, 3, 4))], "epoch_1"),
        (["step1/step-20.pt", "step1/step-10.pt"], "step1/step-20.pt"),
        (["features.pt", "shard_3.pt", "pytorch_model.bin", "training_args.bin"], None),
        (["模型/step-5.pt"], "模型/step-5.pt"),
    ],
)
def test_names_decide_before_times(top, names, newest):
    write(top, dict.fromkeys(names, archive()))
    for age, name in enumerate(names):
        os.utime(top / name, (age, age))
    assert check(top)[::2] == (newest, [])


def test_a_file_of_any_name_is_offered_if_it_holds_an_epoch(top):
    write(top, {"vit-9.pt": archive(epoch=9), "vit-10.pt": archive(epoch=10), "x.pt": archive(n=1)})
    assert check(top) == ("vit-10.pt", None, [])


@pytest.mark.parametrize(
    "files",
    [
        {f"checkpoint-{n}/{f}": archive() for n in (1, 2) for f in ("m.bin", "training_args.bin")},
        {"checkpoint-5/model.safetensors": safetensors(), "checkpoint-5/optimizer.bin": archive()},
        {"epoch_1/sample.png": b"1", "epoch_2/sample.png": b""},
        {"model-500.pt": archive(), "ema-500.pt": archive(), "model-600.pt": archive()},
        {"step=1.ckpt": archive(), "best-step=1.ckpt": archive(), "step=2.ckpt": archive()},
        {"legacy.pt": (MODELS / "torch-legacy.pt").read_bytes(), "own.ckpt": b"step 4"},
        {n: d for n, d in (trainer(1) | trainer(2)).items() if "optimizer" not in n},
        {"faiss.index": b"", "latest": b"", "checkpoint": b"7", "rows.bin": b""},
    ],
)
def test_what_is_not_known_to_be_torn_stays(top, files):
    write(top, files)
    assert check(top)[2] == []
    assert {name: (top / name).read_bytes() for name in files} == files


def test_other_frameworks_lose_only_what_is_provably_torn(top):
    write(top, pair(1), {"model-2.pt": archive()})
    assert check(top, is_strict=False)[::2] == ("model-2.pt", [])
    assert check(top)[::2] == ("model-1.pt", ["model-2.pt"])


def test_the_step_is_the_checkpoints_own_and_not_its_optimizers(top):
    write(top, {"snapshot.pt": archive(optimizer={"step": 3, "lr": 1}, step=70_000, epoch=2)})
    assert check(top)[1] == 70_000
    write(top, {"snapshot.pt": archive(optimizer={"step": 3, "lr": 1}, epoch=2)})
    assert check(top)[1] is None
    (top / "snapshot.pt").rename(top / "old")
    shutil.copy(MODELS / "lightning.ckpt", top)
    assert check(top)[1] > 0


@pytest.mark.parametrize(
    ("words", "without"),
    [
        ("--lr 1 --resume=@ -v", "--lr 1 -v"),
        ("-v --resume @ --lr 1", "-v --lr 1"),
        ("--lr=1 @", "--lr=1"),
        ("-v ckpt_path=@", "-v"),
        ("--resume @/model.pt", ""),
    ],
)
def test_an_argument_is_left_out_while_there_is_no_checkpoint(words, without):
    command = words.replace("@", PLACEHOLDER).split()
    assert with_checkpoint(command, "") == without.split()
    assert with_checkpoint(command, "/a b") == [w.replace("@", "/a b") for w in words.split()]
