import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainops.frameworks.tensorflow import ESTIMATOR_METRICS, KERAS_METRICS
from trainops.runs import names
from trainops.runs.logs import CHUNK, LogReader
from trainops_supervisor import rules
from trainops_supervisor.failure import Failure
from trainops_supervisor.judge import files
from trainops_supervisor.judge.outputs import Finder
from trainops_supervisor.log_metrics import LogMetrics
from trainops_supervisor.metrics import Readings
from trainops_supervisor.output import LONGEST_LINE, Output


@given(st.integers(0, 40), st.sampled_from([0, LONGEST_LINE - 5, 2 * LONGEST_LINE]))
def test_a_secret_is_hidden_wherever_the_output_is_cut(tmp_path_factory, cut, padding):
    path = tmp_path_factory.mktemp("log") / "a.log"
    data = b"x" * padding + b"the key is s3cret-value, twice s3cret-value"
    output = Output(str(path), ["s3cret-value"])
    output.feed(data[: padding + cut])
    output.feed(data[padding + cut :])
    output.close()
    assert path.read_bytes() == b"x" * padding + b"the key is [hidden], twice [hidden]\n"


def test_metrics_are_picked_from_estimator_and_keras_lines(tmp_path):
    metrics = LogMetrics({"metric_patterns": [vars(ESTIMATOR_METRICS), vars(KERAS_METRICS)]}, [])
    output = Output(str(tmp_path / "a.log"), [], metrics)
    output.say("auc = 0.1")
    output.say("INFO:tensorflow:Saving dict for global step 4: auc = 0.92, loss/total = nan")
    output.say("9/9 - 1s - 2ms/step - accuracy: 0.5000 - val_loss: 1.2e-03")
    assert metrics.readings.values == {
        "auc": 0.92,
        "loss/total": None,
        "accuracy": 0.5,
        "val_loss": 0.0012,
    }


@pytest.mark.parametrize(
    ("metrics", "said"),
    [({"auc": 0.9}, "it is 0.9"), ({"auc": None}, "not a finite"), ({"a": 1}, "never reported")],
)
def test_an_expectation_is_missed_by_a_low_absent_or_nan_metric(metrics, said):
    (miss,) = rules.misses([{"metric": "auc", "operator": ">=", "value": 0.91}], Readings(metrics))
    assert said in miss


def test_an_empty_file_or_folder_is_no_output(tmp_path):
    output = tmp_path / "out[1]"
    (output / "model").mkdir(parents=True)
    (output / "model/weights").touch()

    def require(*patterns):
        finder = Finder(str(output), files.scan(str(output)), lambda _: 1, [])
        return [each.match for each in finder.require([patterns], {})]

    with pytest.raises(Failure, match="has no model"):
        require("model")
    (output / "model/weights").write_text("1")
    assert require("*.h5", "model") == ["model"]


def test_a_growing_log_is_read_once_in_whole_lines(tmp_path):
    def read(is_complete):
        return [line for batch in reader.read(is_complete) for line in batch.lines]

    reader, log = LogReader(tmp_path, "worker"), tmp_path / "worker-0.log"
    (tmp_path / "ps-0.log").write_text("other\n")
    lines = [f"第 {n} 行" for n in range(CHUNK // 4)]
    log.write_text("\n".join(lines))
    assert read(is_complete=False) == lines[:-1]
    assert read(is_complete=True) == lines[-1:]


@given(st.text(min_size=1))
def test_any_name_gives_a_valid_kubernetes_name(name):
    run_id = names.id_for_name(name)
    assert run_id == names.slug(run_id, names.LONGEST)
    assert run_id != names.id_for_name(name + "!")
