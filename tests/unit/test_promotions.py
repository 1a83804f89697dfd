"""`current` and its history, under races and crashes, and the rules that move it."""

import json
import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import pytest

from trainops.config.schema import Mistake
from trainops.config.values import gate
from trainops_supervisor import folder, promotions


def rules(text):
    keys = ("operator", "value", "factor")
    return [{"metric": "auc", **dict(zip(keys, rule, strict=True))} for rule in gate(text)]


def promote(root, run, auc=0.9, text=(), path="jobs/j", force=False):
    promotion = {"run": run, "by": "me", "job_path": path, "metrics": {"auc": auc}}
    return promotions.promote(str(root), "j", promotion, rules(list(text)), force)


def promote_if_better(root, number):
    return promote(root, f"r{number}", number, ["> current"])


def current(root):
    marked = [p["run"] for p in promotions.read_history(str(root), "j") if p["is_current"]]
    assert marked == [(root / "current/j").read_text().strip()]
    return marked[0]


@pytest.mark.parametrize(
    ("text", "auc", "passes"),
    [
        (">= current - 0.002", 0.898, True),
        (">= current - 0.002", 0.8979, False),
        ("≥ Current", 0.9, True),
        ("> current", 0.9, False),
        ("<=current*1.1", 0.99, True),
        ("> current + 1e-2", 0.91, False),
        (">= 0.95", 0.94, False),
        (">= current", None, False),
    ],
)
def test_a_rule_compares_with_the_current_model(tmp_path, text, auc, passes):
    assert promote(tmp_path, "a", 0.9, [">= current + 1"]) is None  # There is none yet.

    reason = promote(tmp_path, "b", auc, [text])

    assert (reason is None, current(tmp_path)) == (passes, "b" if passes else "a")


@pytest.mark.parametrize("text", ["current", ">= 2 * current", ">= current -", ">= currnet", "0.9"])
def test_a_mistaken_rule_is_refused(text):
    with pytest.raises(Mistake, match="is not a rule"):
        gate(text)


def test_the_best_of_many_runs_that_end_at_once_is_current(tmp_path):
    numbers = random.Random(1).sample(range(60), 60)
    with ProcessPoolExecutor(6) as pool:
        reasons = list(pool.map(partial(promote_if_better, tmp_path), numbers))

    promoted = [each["metrics"]["auc"] for each in promotions.read_history(str(tmp_path), "j")]
    assert promoted == sorted(n for n, why in zip(numbers, reasons, strict=True) if why is None)
    assert current(tmp_path) == "r59"


@pytest.mark.parametrize("writes", [0, 1, 2])
def test_a_writer_may_die_at_any_write(tmp_path, monkeypatch, writes):
    promote(tmp_path, "a")
    write, done = folder.write_bytes, []

    def dying(*args, **options):
        if len(done) == writes:
            raise KeyboardInterrupt
        done.append(write(*args, **options))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(folder, "write_bytes", dying)
        promote(tmp_path, "b")

    assert current(tmp_path) == ("b" if writes == 2 else "a")
    promote(tmp_path, "b")
    assert [each["run"] for each in promotions.read_history(str(tmp_path), "j")] == ["a", "b"]


def test_a_gate_that_is_repeated_does_not_undo_a_rollback(tmp_path):
    promote(tmp_path, "a"), promote(tmp_path, "b", text=[">= 0"])
    known = promotions.read_history(str(tmp_path), "j")
    assert promotions.roll_back(str(tmp_path), "j", known, "you")
    assert not promotions.roll_back(str(tmp_path), "j", known, "a colleague, at the same time")

    promote(tmp_path, "b", text=[">= 0"])

    assert current(tmp_path) == "a"


@pytest.mark.parametrize("name", ["current/j", "promotions/j.json"])
@pytest.mark.parametrize(
    "text", ["", "../../x", "[]", json.dumps({"format": 1, "promotions": [1]})]
)
def test_a_damaged_file_is_named_and_kept(tmp_path, name, text):
    promote(tmp_path, "a")
    (tmp_path / name).write_text(text)

    assert promote(tmp_path, "b") == f"{tmp_path / name} is damaged"
    assert promote(tmp_path, "b", force=True) is None
    assert current(tmp_path) == "b"
    assert [path.read_text() for path in tmp_path.glob("promotions/*.damaged")] == [text]


def test_a_lost_pointer_does_not_open_the_gate(tmp_path):
    promote(tmp_path, "a", 0.6)
    (tmp_path / "current/j").unlink()

    assert "from run a" in promote(tmp_path, "b", 0.1, [">= current"])
    assert (promote(tmp_path, "a"), current(tmp_path)) == (None, "a")
