"""Whole runs of one rank and of two."""

import json
import re
import signal

import pytest

from tests.integration.ssd.program import finish

pytestmark = pytest.mark.slow

HW_LINE = r":::ABK 1\.0\.0 SSD-Resnet34 \d{4}-\d\d-\d\d [\d:]{8}\.\d{6} \(\w+\.py:\d+\) (\w+): (.+)"


def said(output, start):
    return [line.removeprefix(start) for line in output.splitlines() if line.startswith(start)]


def until_training(process):
    assert any(line.startswith("FPS: ") for line in process.stdout)


def test_two_ranks_share_the_data_and_end_with_equal_weights_which_then_evaluate_alike(ssd):
    flags = {"max_steps": 1, "train_batch_size": 2, "base_learning_rate": 0.1, "warmup_epochs": 0}
    first, second = map(finish, ssd.start_two(**flags))

    assert said(first, "Steps: ") == ["8 = max_steps 1 x 32 / batch 2 / 2 rank(s); 0 already done"]
    shares = [set(said(out, "Reading all records of: ")[0].split()) for out in (first, second)]
    assert (len(shares[0]), len(shares[1]), len(shares[0] | shares[1])) == (3, 3, 6)
    (weights,) = said(first, "Weights digest: ")
    assert said(second, "Weights digest: ") == [weights]
    assert (ssd.checkpoints("0"), ssd.checkpoints("1")) == (["model.ckpt-8"], [])

    metrics = ssd.metrics("0")
    assert metrics["timed_images"] == 7 * 2 * 2
    assert metrics["fps"] == pytest.approx(metrics["timed_images"] / metrics["timed_seconds"])
    assert said(second, "Evaluated ") == ["7 of 7 images"]
    assert said(second, "Current AP: ") == [f"{metrics['ap']:.5f}"]

    lines = (ssd.folder / "1/hw.log").read_text().splitlines()
    pairs = [re.fullmatch(HW_LINE, line).groups() for line in lines]
    log = {key: json.loads(value) for key, value in pairs}
    assert " ".join(log) == (
        "cpu_info npu_info os_info framework_info benchmark_version config_info base_lr dataset "
        "opt_name loss_scale input_batch_size current_epoch fps eval_results"
    )
    assert (log["input_batch_size"], log["base_lr"]) == (2, 0.1)
    printed = re.findall(r"^FPS: (\S+), learning rate: \S+, loss: \S+$", second, re.MULTILINE)
    assert len(printed) == 7
    assert len(log["fps"]) == 7
    assert float(log["fps"]) == pytest.approx(float(printed[-1]), abs=0.06)
    assert log["eval_results"]["COCO/AP50"] == metrics["ap50"]

    alone = ssd.run(mode="evaluate", model_dir=ssd.folder / "0/model", eval_batch_size=5)
    assert said(alone, "Weights digest: ") == [weights]
    assert "FPS" not in alone
    assert metrics["armax100"] > 0
    assert ssd.metrics()["armax100"] == pytest.approx(metrics["armax100"])
    assert ssd.metrics()["ap50"] == pytest.approx(metrics["ap50"], rel=0.01)


def test_sigterm_to_one_rank_stops_both_and_they_resume_from_the_checkpoint_of_rank_0(ssd):
    flags = {"mode": "train", "train_batch_size": 1, "log_steps": 1, "keep_checkpoint_max": 2}
    ranks = ssd.start_two(**flags)
    until_training(ranks[1])
    ranks[1].terminate()
    outputs = [finish(rank, 128 + signal.SIGTERM) for rank in ranks]
    (step,) = {int(re.search(r"SIGTERM after step (\d+)", output)[1]) for output in outputs}
    assert ssd.checkpoints("0") == [f"model.ckpt-{step}"]

    ranks = ssd.start_two(
        **flags, num_examples_per_epoch=2, num_epochs=step + 2, checkpoint_steps=1
    )
    first, second = map(finish, ranks)
    assert f"; {step} already done" in second
    assert said(first, "Weights digest: ") == said(second, "Weights digest: ") != []
    assert set(ssd.checkpoints("0")) == {f"model.ckpt-{step + 1}", f"model.ckpt-{step + 2}"}
    assert "ap" not in ssd.metrics("0")


def test_a_killed_rank_fails_the_other(ssd):
    first, second = ssd.start_two(mode="train", train_batch_size=1, log_steps=1)
    until_training(second)
    second.kill()
    assert "error: lost contact with another rank" in finish(first, 1)


def test_sigterm_ends_a_rank_that_waits_for_the_others(ssd):
    (alone,) = ssd.start_two(ranks=[0])
    assert any("Started server" in line for line in alone.stdout)
    alone.terminate()
    assert "FPS" not in finish(alone, -signal.SIGTERM)


def test_evaluating_without_a_checkpoint_fails_on_every_rank(ssd):
    for rank in ssd.start_two(mode="eval"):
        assert f"no checkpoint to evaluate in {ssd.folder}/0/model" in finish(rank, 2)


def test_a_loss_that_is_not_a_number_fails_the_run_and_saves_nothing(ssd):
    output = ssd.run(1, base_learning_rate=1e30, warmup_epochs=0, max_steps=3)
    assert re.search(r"diverged: the loss is (nan|inf) at step", output)
    assert ssd.checkpoints() == []


def test_a_backbone_with_the_official_names_is_loaded_and_one_that_does_not_fit_is_refused(ssd):
    write = """
        import numpy as np, tensorflow as tf
        from ssd.checkpoints import load_backbone
        from ssd.errors import BadInput
        from ssd.network import Network

        layers = [(7, 3, 2), *[(3, 2, 2)] * 6]
        for width, blocks in ((4, 4), (8, 6), (16, 3)):
            layers += [(1, width // 2, width), (3, width // 2, width)]
            layers += [(3, width, width)] * (2 * blocks - 1)
        values = {"dense/kernel": np.ones((16, 1000))}
        for number, (size, inputs, outputs) in enumerate(layers):
            suffix = f"_{number}" if number else ""
            shape = (size, size, inputs, outputs)
            values[f"conv2d{suffix}/kernel"] = np.full(shape, (number + 1) / 64)
            for name in ("gamma", "beta", "moving_mean", "moving_variance"):
                values[f"batch_normalization{suffix}/{name}"] = np.full(outputs, (number + 1) / 32)
        variables = {name: tf.Variable(value.astype("f")) for name, value in values.items()}
        for scope, folder in (("", "resnet"), ("resnet_model/", "scoped")):
            saver = tf.compat.v1.train.Saver({scope + name: v for name, v in variables.items()})
            saver.save(None, f"{folder}/model.ckpt", 28152)

        answer = []
        for name, width in (("scoped", 2), ("resnet", 4), ("gone", 2)):
            try:
                answer.append(load_backbone(name, Network(width, 3, seed=0).backbone))
            except BadInput as error:
                answer.append(str(error))
        """
    scoped, wider, missing = ssd.ask(write)
    assert scoped is None
    assert "conv2d/kernel is [7, 7, 3, 2], and should be [7, 7, 3, 4]" in wider
    assert "there is no gone.index" in missing

    flags = {"mode": "train", "num_epochs": 0, "base_learning_rate": 0}
    output = ssd.run(resnet_checkpoint="resnet/model.ckpt-28152", **flags)
    assert "Loaded 145 backbone variables" in output
    read = """
        import tensorflow as tf
        names = "conv2d/kernel", "conv2d_28/kernel", "batch_normalization_7/gamma"
        answer = [float(tf.train.load_variable("model", name).mean()) for name in names]
        """
    assert ssd.ask(read) == [1 / 64, 29 / 64, 8 / 32]


@pytest.mark.parametrize(
    ("flags", "variables", "message"),
    [
        ({"mode": "test"}, {}, "invalid choice: 'test'"),
        ({"train_batch_size": 0}, {}, "must be 1 or more, not 0"),
        ({"training_file_pattern": "none*"}, {}, "--training_file_pattern=none* matches no file"),
        ({"val_json_file": "gone.json"}, {}, "gone.json cannot be read"),
        ({"shapes": 9}, {}, "--shapes generates its own data"),
        ({}, {"RANK_SIZE": "8"}, "RANK_SIZE is 8, but TF_CONFIG is not set"),
        ({}, {"TF_CONFIG": "{}"}, "TF_CONFIG does not name a cluster"),
        ({}, {"TF_CONFIG": '{"cluster": {}, "task": {"type": "ps"}}'}, "Remove ps"),
    ],
)
def test_bad_flags_and_variables_are_refused(ssd, flags, variables, message):
    assert message in ssd.run(2, variables, **flags)


def test_the_example_deploys_with_nothing_to_download(cli):
    changes = "args.shapes=5", "args.width=2", "args.max_steps=1", "expect="
    run = cli.json("deploy", "--job", "ssd-resnet34", *(f"--set={change}" for change in changes))
    assert run["models"] == ["model/model.ckpt-4.index"]
    assert run["metrics"]["eval_images"] == 1
    assert run["metrics"]["timed_images"] == 3 * 8
