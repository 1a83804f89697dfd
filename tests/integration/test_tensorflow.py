from pathlib import Path

import pytest

from tests.conftest import ROOT

SCRIPT = """\
    import os, sys
    import tensorflow as tf

    def model(features, labels, mode):
        loss = tf.losses.mean_squared_error(labels, tf.layers.dense(features, 1))
        step = tf.train.GradientDescentOptimizer(0.1).minimize(loss, tf.train.get_global_step())
        return tf.estimator.EstimatorSpec(mode, loss=loss, train_op=step)

    def rows():
        return tf.data.Dataset.from_tensors(([[0.0], [1.0]], [[1.0], [3.0]])).repeat()

    tf.logging.set_verbosity(tf.logging.INFO)
    tf.estimator.train_and_evaluate(
        tf.estimator.Estimator(model, sys.argv[1]),
        tf.estimator.TrainSpec(rows, max_steps=500),
        tf.estimator.EvalSpec(rows, steps=1, start_delay_secs=0, throttle_secs=1),
    )
    """

JOB = """\
    framework: tensorflow
    python: 3.7
    requirements: requirements.txt
    entry: train.py
    args: ["${output_dir}"]
    replicas: {chief: 1, ps: 1, evaluator: 1}
    max_time: 5m
    expect: {loss: "< 0.001"}
    """


@pytest.mark.slow
def test_an_estimator_cluster_trains_and_is_judged_by_its_evaluators_log(cli):
    # The example's pins hold a real TensorFlow, and sharing them saves building a second one.
    pins = {n: (ROOT / "jobs/easyrec" / n).read_text() for n in ("requirements.txt", "job.lock")}
    job = cli.write("line", {"job.yml": JOB, "train.py": SCRIPT, **pins})
    run = cli.json("deploy", "--job", job)
    assert run["metrics"]["global_step"] == 500
    assert Path(run["output_dir"], run["models"][0]).name == "model.ckpt-500.index"
    assert cli.processes() == []
