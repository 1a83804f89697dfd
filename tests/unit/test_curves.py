import math
import re
from dataclasses import asdict

from hypothesis import given
from hypothesis import strategies as st

from tests.agents import InProcess
from trainops.frameworks import PROGRESS, easyrec
from trainops.frameworks.tensorflow import ESTIMATOR_METRICS
from trainops.operations.report.charts import FRAME, charts
from trainops.operations.tensorboard.pins import LOCK, WANTED, ToolLock
from trainops.runners.remote_folder import RemoteFolder
from trainops.runs.curves import MOST_CURVES, MOST_POINTS, Curve, Curves, from_logs
from trainops_supervisor import agent


def test_a_long_curve_is_thinned_and_keeps_its_ends_its_spike_and_its_nan():
    curve = Curve("loss", "train")
    for step in range(50_000):
        curve.add(step, {777: 99.0, 4321: math.nan}.get(step, 1 / (step + 1)))

    steps = [point.step for point in curve.points]
    assert 200 < len(steps) <= MOST_POINTS
    assert steps == sorted(set(steps))
    assert {0, 777, 4321, 49_999} <= set(steps)


def test_no_more_curves_are_kept_than_a_page_can_show():
    curves = Curves()
    for index in range(MOST_CURVES + 1):
        curves.add(f"metric {index}", "", "step", 1, 1)

    assert (len(curves), curves.is_cut) == (MOST_CURVES, True)


def test_logs_give_training_and_evaluation_apart_and_a_resume_goes_back(tmp_path):
    (tmp_path / "chief-0.log").write_text(
        "step = 1, loss = 9\nstep = 2, loss = 8\nstep = 3, loss = 7\n"
        "Saving dict for global step 2: auc = 0.5, global_step = 2, loss = 4\n"
        "Step: 2, loss: 6\nloss = 5\nstep = 3, loss = 1"
    )
    (tmp_path / "worker-0.log").write_text("step = 1, loss = 3\n")
    plan = {
        "replicas": [{"name": "chief-0"}, {"name": "worker-0"}],
        "metric_patterns": [asdict(pattern) for pattern in (ESTIMATOR_METRICS, *PROGRESS)],
    }

    curves = from_logs(tmp_path, plan, is_complete=False)

    assert {(c.source, c.metric, c.axis): c.points for c in curves} == {
        ("chief-0", "loss", "step"): [(1, 9), (2, 6)],
        ("chief-0", "loss", "log line"): [(6, 5)],
        ("chief-0 (Saving dict for global step)", "auc", "step"): [(2, 0.5)],
        ("chief-0 (Saving dict for global step)", "loss", "step"): [(2, 4)],
    }


def test_easyrecs_evaluation_is_not_taken_for_a_step_of_its_training(tmp_path):
    (tmp_path / "chief-0.log").write_text(
        "global step 351: lr = 0.00125, total_loss = 0.25\n"
        "Saving dict for global step 400: loss = 0.29, loss/loss/total_loss = 0.29\n"
    )
    patterns = [asdict(pattern) for pattern in (*easyrec.PROGRESS, ESTIMATOR_METRICS)]

    curves = from_logs(
        tmp_path, {"replicas": [{"name": "chief-0"}], "metric_patterns": patterns}, True
    )

    assert [c.points for c in curves if c.metric == "loss"] == [[(351, 0.25)], [(400, 0.29)]]


def test_the_log_fills_in_a_loss_that_was_summarised_only_at_the_start():
    summarised, logged = Curves(), Curves()
    summarised.add("loss", "", "step", 1, 0.7)
    summarised.add("loss", "eval", "step", 400, 0.3)
    logged.add("loss", "chief-0 (evaluation)", "step", 400, 0.3)
    for step in (1, 51, 101):
        logged.add("loss", "chief-0", "step", step, 0.7 / step)

    summarised.fill_from(logged)

    assert {curve.source: len(curve.points) for curve in summarised} == {"eval": 1, "chief-0": 3}


@given(st.lists(st.tuples(st.integers(-(2**63), 2**63), st.floats()), min_size=1))
def test_any_numbers_are_drawn_inside_the_frame(points):
    curves = Curves()
    for step, value in sorted(points, key=lambda point: point[0]):
        curves.add("loss", "", "step", step, value)

    (chart,) = charts([curves])

    (line,) = chart.lines
    drawn = re.findall(r"([^M ,]+),([^M ,]+)", line.path)
    assert drawn or line.breaks
    assert all(FRAME.left <= float(x) <= FRAME.right for x, _ in drawn)
    assert all(FRAME.top <= float(y) <= FRAME.bottom for _, y in drawn)
    assert 2 <= len(chart.y.ticks) <= 9


def test_the_mirror_takes_only_what_is_new_in_pieces_and_follows_a_rewrite(tmp_path, monkeypatch):
    monkeypatch.setattr(agent, "MOST_BYTES", 30)
    source, copy, sent = tmp_path / "output", tmp_path / "events", []
    (source / "eval").mkdir(parents=True)
    files = {"a.tfevents": bytes(range(100)), "eval/b.tfevents": b"b" * 40}
    for name, data in {**files, "model.ckpt": b"weights"}.items():
        (source / name).write_bytes(data)

    def mirrored():
        client = InProcess()
        RemoteFolder(client, str(tmp_path), tmp_path).sync_events()
        sent[:] = [sum(len(p["data"]) for p in r["files"].values()) for r in client.replies]
        return {str(p.relative_to(copy)): p.read_bytes() for p in copy.rglob("*") if p.is_file()}

    assert mirrored() == files
    assert len(sent) == 5
    (source / "a.tfevents").write_bytes(files["a.tfevents"] + b"new")
    assert mirrored()["a.tfevents"] == files["a.tfevents"] + b"new"
    assert sent == [4]
    (source / "a.tfevents").write_bytes(b"short")
    (source / "eval/b.tfevents").unlink()
    assert mirrored() == {"a.tfevents": b"short"}


def test_tensorboards_lock_is_current_and_holds_hashes_and_no_address():
    lock = ToolLock.model_validate_json(LOCK.read_bytes())

    assert lock.wanted == WANTED
    assert all(
        package.sha256 for group in (lock.packages, *lock.conda.values()) for package in group
    )
    assert "://" not in LOCK.read_text()
