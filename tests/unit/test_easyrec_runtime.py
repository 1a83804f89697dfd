"""The parts of runtime/trainops_easyrec that decide without importing TensorFlow."""

import json

import pytest

from trainops.config.text import read_text
from trainops_easyrec.closing import finish
from trainops_easyrec.cluster import ClusterTask
from trainops_easyrec.folder import ModelFolder
from trainops_easyrec.opening import prepare
from trainops_easyrec.training import train


@pytest.fixture
def folder(tmp_path):
    config = tmp_path / "model.pbtxt"
    config.write_text("train_config { num_steps: 10 }")
    prepared = ModelFolder(str(tmp_path / "output"), str(config), [])
    prepare(prepared)
    return prepared


def save_checkpoint(folder, step, weights="weights"):
    (folder.path / f"model.ckpt-{step}.index").write_text(weights)
    (folder.path / "checkpoint").write_text(f'model_checkpoint_path: "model.ckpt-{step}"\n')
    return folder.stamp(folder.latest_checkpoint())


def save_model(folder, name):
    (folder.path / name).mkdir(parents=True)
    (folder.path / name / "saved_model.pb").write_text(name)


@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "gbk", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
)
def test_easyrec_gets_the_same_text_as_the_preflight_read(folder, encoding):
    folder.config.write_bytes("# 点击率模型\r\nmodel_dir: '模型'\r\n".encode(encoding))
    prepare(folder)
    assert folder.utf8_config.read_bytes() == read_text(folder.config).encode()
    assert folder.utf8_config.suffix == ".config"


def test_a_new_attempt_keeps_checkpoints_and_forgets_how_the_last_one_ended(folder):
    save_checkpoint(folder, 10)
    for name in ("ESTIMATOR_TRAIN_DONE", "atexit_sync_17", "metrics.json", ".easyrec/departed/0"):
        (folder.path / name).touch()
    prepare(folder)
    files = {path.name for path in folder.path.rglob("*") if path.is_file()}
    assert files == {"checkpoint", "model.ckpt-10.index", "entry.config"}


def test_a_receipt_lapses_when_the_weights_change_at_the_same_step(folder):
    folder.write_receipt("evaluation", save_checkpoint(folder, 10), {"auc": 0.9})
    assert folder.receipt("evaluation") == {"auc": 0.9}
    save_checkpoint(folder, 10, "other weights")
    assert folder.receipt("evaluation") is None


def test_a_receipt_lapses_when_the_arguments_or_the_config_change(folder):
    folder.write_receipt("training", save_checkpoint(folder, 10), True)
    longer = ModelFolder(str(folder.path), str(folder.config), ["--train_config.num_steps=20"])
    assert longer.receipt("training") is None
    folder.config.write_text("train_config { num_steps: 20 }")
    prepare(folder)
    assert folder.receipt("training") is None


def test_a_retry_does_not_repeat_a_training_that_had_ended(folder, capsys):
    folder.write_receipt("training", save_checkpoint(folder, 10), True)
    train(folder, has_evaluator=False)
    assert "already ended" in capsys.readouterr().out


@pytest.mark.parametrize("exporter", ["final", "latest"])
def test_closing_reuses_easyrecs_work_and_sets_older_exports_aside(folder, exporter):
    stamp = save_checkpoint(folder, 10)
    save_model(folder, "export/final/100")
    save_model(folder, f"export/{exporter}/200")
    folder.write_receipt("export", stamp, f"export/{exporter}/200")
    folder.write_receipt("evaluation", stamp, {"auc": 0.9, "global_step": 10})
    for _ in range(2):
        finish(folder)
        assert [path.name for path in folder.path.glob("export/final/*")] == ["200"]
    assert (folder.path / "export/superseded/100/saved_model.pb").exists()
    assert json.loads((folder.path / "metrics.json").read_text())["auc"] == 0.9


def test_closing_fails_when_nothing_was_trained(folder):
    with pytest.raises(SystemExit, match="no checkpoint"):
        finish(folder)
    save_checkpoint(folder, 0)
    with pytest.raises(SystemExit, match="before its first step"):
        finish(folder)


def test_with_no_chief_the_first_worker_becomes_one():
    cluster = {"worker": ["a", "b"], "ps": ["c"]}
    recast = {"chief": ["a"], "worker": ["b"], "ps": ["c"]}
    assert ClusterTask(cluster, "worker", 0).with_a_chief() == (recast, "chief", 0)
    assert ClusterTask(cluster, "worker", 1).with_a_chief() == (recast, "worker", 0)
    assert ClusterTask(cluster, "evaluator", 0).with_a_chief() == (recast, "evaluator", 0)
    assert ClusterTask(recast, "worker", 0).with_a_chief() == (recast, "worker", 0)


def test_every_replica_agrees_that_the_chief_is_now_the_master():
    cluster, recast = {"chief": ["a"], "ps": ["b"]}, {"master": ["a"], "ps": ["b"]}
    assert ClusterTask(cluster, "chief", 0).with_a_master() == (recast, "master", 0)
    assert ClusterTask(cluster, "ps", 0).with_a_master() == (recast, "ps", 0)
