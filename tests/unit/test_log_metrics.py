"""The step and the loss, in lines as frameworks and people print them."""

import json
from dataclasses import asdict

import pytest

from tests.conftest import ROOT
from trainops.frameworks import PROGRESS
from trainops.frameworks.paddle import MODEL_METRICS
from trainops.frameworks.tensorflow import ESTIMATOR_METRICS, KERAS_METRICS
from trainops.plan import MetricSource
from trainops_supervisor.log_metrics import LogMetrics
from trainops_supervisor.metrics import nan_loss

LOGS = ROOT / "tests/fixtures/logs"
SAMPLES = json.loads((LOGS / "expected.json").read_text())
OWN_PATTERNS = {"tensorflow": [ESTIMATOR_METRICS, KERAS_METRICS], "paddle": [MODEL_METRICS]}
# Paddle prints its evaluation as it does its training, and last.
LAST_PRINTED = {"paddle-verbose1.log": 0.3355, "paddle-verbose2.log": 0.3355}


def read(data, patterns=(), sources=(), hidden=(), piece=1 << 16):
    plan = {
        "metric_patterns": list(map(asdict, [*patterns, *PROGRESS])),
        "metric_sources": list(map(asdict, sources)),
    }
    metrics, data = LogMetrics(plan, hidden), data.encode() if isinstance(data, str) else data
    for at in range(0, len(data), piece):
        metrics.feed(data[at : at + piece])
    metrics.feed(b"\n")
    return metrics.readings


@pytest.mark.parametrize("piece", [7, 1 << 16])
@pytest.mark.parametrize("name", SAMPLES)
def test_real_logs_give_their_last_loss(name, piece):
    patterns = OWN_PATTERNS.get(SAMPLES[name]["framework"], [])
    values = read((LOGS / name).read_bytes(), patterns, piece=piece).values

    if "-nan" in name:
        assert nan_loss(values)
    else:
        wanted = LAST_PRINTED.get(name, SAMPLES[name]["last_loss"])
        assert values.get("loss", values.get("train_loss")) == wanted


@pytest.mark.parametrize(
    ("line", "values"),
    [
        ("epoch 9 train loss: 2.31 | best loss: 0.2", {"loss": 2.31}),
        ("best loss: inf loss: 2.31", {"loss": 2.31}),
        ("best acc: 0.9, loss: 2.31", {"loss": 2.31}),
        ("loss: 2.31 (best so far: loss=0.2)", {"loss": 2.31}),
        ("loss: 2.31, min loss: 0.2, best val loss: 0.1", {"loss": 2.31}),
        ("epoch 9, best epoch: 3, loss: 2.31", {"loss": 2.31}),
        ("train loss: 2.31, val loss: 0.2", {"loss": 2.31}),
        ("New best model, loss: 0.2", {"loss": 0.2}),
        ("Test set: Average loss: 0.03, Accuracy: 98%", {"loss": 0.03}),
        ("I0101 best_model.py:12] generator loss = -1.5e-03.", {"loss": -0.0015}),
        ("step: 100 loss: 0.3 ms/batch: 20", {"step": 100, "loss": 0.3}),
        ("step=2 sec=3 loss=nan s/it=3", {"step": 2, "loss": None}),
        ("Epoch 9 loss: 0.3 (best)", {"loss": 0.3}),
        ("loss: 2.31, loss: 0.2 (best)", {"loss": 2.31}),
        ("loss: 2.31 | Best so far - loss: 0.2", {"loss": 2.31}),
        ("Saving the best model, loss: 0.2", {"loss": 0.2}),
        ("cls loss: 2.3, total loss: 2.31, reg loss: 0.01", {"loss": 2.31}),
        ("lm loss: 2.31E+00 | load balancing loss: 1.0E-02", {"loss": 2.31}),
        ("[target encoder] cls loss: 2, reg loss: nan", {"loss": None}),
        ("epoch: 1 step: 1875, loss is 0.3", {"step": 1875, "loss": 0.3}),
        ("loss: Tensor(shape=[], dtype=Float32, value= 0.3)", {"loss": 0.3}),
        ("loss: 1,234.5", {"loss": 1234.5}),
        ("loss: 0,85", {"loss": 0.85}),
        ("step=1,000,loss=.5", {"step": 1000, "loss": 0.5}),
        ("lr=0.1 step: 3/10 loss: +2", {"step": 3, "loss": 2}),
        ("\x1b[32mLOSS\x1b[0m: \x1b[1m0.3", {"LOSS": 0.3}),
        ("训练loss：0.3", {"loss": 0.3}),
        ("{'loss': '0.6863', 'grad_norm': 'inf'}", {"loss": 0.6863}),
        ('{"step": "7", "loss": [0.25]}', {"step": 7, "loss": 0.25}),
        ("loss: tensor([0.3], device='cuda:0')", {"loss": 0.3}),
        ("loss: tf.Tensor(0.3, shape=(), dtype=float32)", {"loss": 0.3}),
        ("loss: <tf.Tensor: shape=(), dtype=float32, numpy=0.3>", {"loss": 0.3}),
        ("loss: Array(0.3, dtype=float32)", {"loss": 0.3}),
        (
            "loss: Tensor(shape=[], dtype=float32, place=Place(cpu), stop_gradient=False,\n  0.3)",
            {"loss": 0.3},
        ),
    ],
)
def test_the_current_value_is_read(line, values):
    assert read(line).values == values


@pytest.mark.parametrize("piece", [1, 100])
def test_the_latest_value_wins_in_any_letter_case(piece):
    assert set(read("loss: 0.1\nLoss: 9", piece=piece).values.values()) == {9}


@pytest.mark.parametrize(
    "line",
    [
        "Starting. best loss: inf",
        "Best epoch: 3, loss: 0.2",
        "best: {'step': 30, 'loss': 0.2}",
        "Best model so far: epoch 3, loss: 0.2",
        "Initial loss: inf, best_val loss: inf, best-so-far loss: inf, 最小loss: 0.2",
        "Will abort at loss = nan",
        "the loss is nan, so this batch is skipped",
        "  loss = 0.5 * F.mse_loss(x, y)",
        "Namespace(lr=0.1, step=30, gamma=0.1)",
        "scheduler: {name: StepLR, step: 30}",
        "step=[8, 11]",
        "abort when loss = nan",
        "Note: if loss = nan, lower the rate",
        "loss = nan means that it diverged",
        "    loss = float('inf')",
        "packet loss: 0%",
        "StepLR step: 30",
        "[scheduler] step=30",
        "warmup step: 500",
        "time per step: 0.25s",
        "step: 3s",
        "val_loss: nan, dice-loss=nan, loss: information, loss=inf_norm",
    ],
)
def test_other_words_are_not_the_current_value(line):
    assert read(line).values == {}


@pytest.mark.parametrize(
    "text",
    [
        *("nan", "NaN", "-nan", "+inf", "-Infinity", "INF", "nan.0", "-nan(ind)", "1.#INF"),
        *("-1.#IND", "1.#QNAN", "∞", ".nan", "1e999", "'nan'", "tensor(nan,", "np.float32(inf)"),
        *("[nan]", "\x1b[31mnan"),
    ],
)
def test_every_spelling_of_nan_replaces_the_last_loss(text):
    assert read(f"loss: 0.4\nloss: {text}").values == {"loss": None}


def test_a_secret_does_not_disturb_a_number_and_is_no_name():
    lines = "loss = 0.123456\nloss = 123456.7\n1/1 - 2ms/step - a123456: 1"
    found = read(lines, [KERAS_METRICS], hidden=["123456"])
    assert found.values == {"loss": 123456.7, "a[hidden]": 1}


def test_a_jobs_own_pattern_wins_and_what_it_cannot_read_is_named():
    sources = [MetricSource("loss", log=r"objective (\S+)")]

    assert read("objective 0.5,\nloss: 7", sources=sources).values == {"loss": 0.5}
    found = read("objective 0.5\nobjective n/a", sources=sources, piece=14)
    assert (found.values, found.unreadable) == ({}, {"loss": 'is "n/a" in the log'})
