"""Real PaddlePaddle 3, under its own scripts and under projects for `paddle train`."""

import json
import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

from tests.conftest import ROOT
from trainops.images.lock import read_lock, this_platform
from trainops.images.python_env import python_for

pytestmark = pytest.mark.slow

EXAMPLE = ROOT / "jobs/paddle-v1-mnist"
GLOG = r"(?m)^\.*I\d{4} \d\d:\d\d:\d\d\.\d{6} +\d+ \S+:\d+\] +"
ERROR = r"classification_error_evaluator=[\d.e-]+"
SPARSE_CONFIG = """
    from paddle.trainer_config_helpers import *
    cache = get_config_arg("cache", int, 0)
    define_py_data_sources2("train.list", "train.list", "provider", f"rows{cache}", {"size": 10**6})
    settings(batch_size=20, learning_rate=0.1, learning_method=AdaGradOptimizer())
    words, weights = data_layer("words", 10**6), data_layer("weights", 10**6)
    label = data_layer("label", 2)
    outputs(classification_cost(fc_layer([words, weights], 2, SoftmaxActivation(), "out"), label))
"""
SPARSE_PROVIDER = """
    from paddle.trainer.PyDataProvider2 import *
    def hook(settings, size, is_train, **_):
        settings.input_types = [sparse_binary_vector(size), sparse_vector(size), integer_value(2)]
        settings.is_train = is_train
    def rows(settings, filename):
        print("reading for", "training" if settings.is_train else "testing")
        for n in range(100):
            label = n % 2
            # Only the two together tell every label.
            words = [7, 999_990 + label] if n < 50 else []
            yield words, [] if n < 50 else [(5, 0.5 - label)], label
    rows0 = provider(init_hook=hook, cache=CacheType.NO_CACHE)(rows)
    rows1 = provider(init_hook=hook, cache=CacheType.CACHE_PASS_IN_MEM)(rows)
"""
REVIEWS = {
    "config.py": """
        from paddle.trainer_config_helpers import *
        pooling = get_config_arg("pooling", str, "")
        define_py_data_sources2("train.list", "train.list", "provider", "rows", {"pooled": pooling})
        settings(
            batch_size=100, learning_rate=get_config_arg("rate", float, 0.05),
            learning_method=AdamOptimizer() if pooling else MomentumOptimizer(),
            gradient_clipping_threshold=get_config_arg("clip", float, 25),
        )
        words = data_layer("words", 9)
        if pooling:
            words = pooling_layer(embedding_layer(words, 4), globals()[pooling]())
        guess = fc_layer(words, 2, SoftmaxActivation())
        if get_config_arg("predict", bool, False):
            outputs(maxid_layer(guess))
        else:
            outputs(classification_cost(guess, data_layer("label", 2)))
    """,
    "provider.py": """
        from paddle.trainer.PyDataProvider2 import *
        def hook(settings, pooled, **_):
            words = integer_value_sequence if pooled else sparse_binary_vector
            settings.input_types = [words(9), integer_value(2)]
        @provider(init_hook=hook)
        def rows(settings, filename):
            for n in range(100):
                yield [n % 2, *range(2, 2 + n % 7)], n % 2
    """,
    "train.list": "config.py",
    "train.sh": """
        paddle train --config=config.py --save_dir=./output --job=train --local=1 --seed=3 \\
          --test_all_data_in_one_period=1 "$@" 2>&1 | tee train.log
    """,
}


def job_with(cli, files, **keys):
    job = cli.write(
        "job", files | {"job.yml": json.dumps({"requirements": "requirements.txt", **keys})}
    )
    for name in ("requirements.txt", "job.lock"):
        shutil.copy(EXAMPLE / name, job)
    return job


def deploy(cli, *words, status=0):
    done = cli("deploy", *words, "--json", status=status)
    return json.loads(done.stdout), re.sub(r"(?m)^\S+ \| ", "", done.stderr)


def test_the_old_project_trains_and_leaves_the_old_lines_and_folders(cli):
    run, log = deploy(cli, "--job", "paddle-v1-mnist", "--set", "args.log_period=20")

    assert run["metrics"]["accuracy"] >= 0.88
    assert run["models"][0] == "pass-00029"
    for line in (
        rf"Batch=20 samples=2560 AvgCost=\S+ CurrentCost=\S+ Eval: {ERROR}  CurrentEval: {ERROR}",
        rf"Pass=29 Batch=32 samples=4000 AvgCost=\S+ Eval: {ERROR}",
        rf"Test samples=1000 cost=\S+ Eval: {ERROR}",
        r"Saving parameters to \S+/pass-00000",
    ):
        assert re.search(f"{GLOG}{line}$", log)
    first = Path(run["output_dir"], "pass-00000")
    names = {f"___fc_layer_{n}__.{kind}" for n in range(3) for kind in ("w0", "wbias")}
    assert {path.name for path in first.iterdir()} == {*names, "done", "trainer_config.py"}
    weights = (first / "___fc_layer_0__.w0").read_bytes()
    assert (struct.unpack("<iIQ", weights[:16]), len(weights)) == ((0, 4, 50176), 16 + 4 * 50176)
    assert "accuracy" in Path(cli.json("report", "last")["path"]).read_text()


def test_a_run_goes_on_from_its_last_finished_pass_as_if_it_had_never_ended(cli):
    short = ("--job", "paddle-v1-mnist", "--set", "expect={accuracy: '> 0.99'}")
    whole, _ = deploy(cli, *short, "--set", "args.num_passes=4", status=1)
    cut, _ = deploy(cli, *short, "--set", "args.num_passes=2", status=1)
    Path(cut["output_dir"], "pass-00002").mkdir()

    said = cli("resume", cut["id"], "--set", "args.num_passes=4", status=1).stderr

    assert re.findall(r" Pass=(\d)", said) == ["2", "3"]
    ends = [Path(run["output_dir"], "pass-00003/___fc_layer_0__.w0") for run in (whole, cut)]
    assert ends[0].read_bytes() == ends[1].read_bytes()

    start = ("--set", f"args.init_model_path={ends[0].parent}", "--set", "args.start_pass=7")
    further, log = deploy(cli, *short, *start, "--set", "args.num_passes=8", status=1)
    assert re.findall(r" Pass=(\d)", log) == ["7"]
    assert further["metrics"]["cost"] < whole["metrics"]["cost"]


def test_the_old_script_runs_and_cannot_hide_a_failure(cli):
    script = ("--set", "entry=train.sh", "--set", "args=[]")
    run, log = deploy(cli, "--job", "paddle-v1-mnist", *script)
    assert run["models"][0] == "model/pass-00029"
    assert "___fc_layer_2__.wbias avg_abs_val=" in log

    files = {"train.sh": 'paddle train --config="$(echo gone.py)" 2>&1 | tee train.log'}
    job = job_with(cli, files, framework="paddle-v1", entry="train.sh")
    assert deploy(cli, "--job", job, status=1)[0]["reason_code"] == "missing_output"


@pytest.mark.parametrize(("cache", "readings"), [(1, 1), (0, 3)])
def test_sparse_rows_are_learnt_and_read_once_if_cached(cli, cache, readings):
    files = {"config.py": SPARSE_CONFIG, "provider.py": SPARSE_PROVIDER, "train.list": "config.py"}
    args = {"num_passes": 3, "config_args": f"cache={cache}", "trainer_count": 64}
    job = job_with(cli, files, framework="paddle-v1", entry="config.py", args=args)

    run, log = deploy(cli, "--job", job)

    assert run["metrics"]["accuracy"] == 1
    assert (log.count("reading for training"), log.count("reading for testing")) == (readings,) * 2


def test_clipping_limits_each_element_of_a_gradient(cli):
    args = {"num_passes": 2, "config_args": "rate=0.5,clip=0.01", "test_period": 1}
    job = job_with(cli, REVIEWS, framework="paddle-v1", entry="train.sh", args=args)

    run, log = deploy(cli, "--job", job)

    files = sorted(Path(run["output_dir"]).glob("output/pass-*/___fc_layer_0__.w0"))
    first, second = (struct.unpack("<18f", file.read_bytes()[16:]) for file in files)
    # The two words that give the label have gradients of about 25.
    steps = [abs(after - before) for before, after in zip(first, second, strict=True)]
    assert steps[:4] == pytest.approx([0.005] * 4, abs=1e-6)
    assert max(steps) < 0.005001
    assert (log.count("Test samples=100"), run["warnings"]) == (4, [])


@pytest.mark.parametrize(
    ("pooling", "flag", "kept"),
    [
        ("AvgPooling", "--saving_period=20", [0, 20, 39]),
        ("MaxPooling", "--save_only_one", [39]),
        ("SumPooling", "--saving_period=99", [0, 39]),
    ],
)
def test_pooled_embeddings_are_learnt_and_the_chosen_passes_kept(cli, pooling, flag, kept):
    args = ["--num_passes=40", f"--config_args=pooling={pooling}", flag]
    job = job_with(cli, REVIEWS, framework="paddle-v1", entry="train.sh", args=args)

    run, _ = deploy(cli, "--job", job)

    assert run["metrics"]["accuracy"] == 1
    saved = Path(run["output_dir"]).glob("output/pass-*/___embedding_0__.w0")
    assert sorted(int(path.parent.name[5:]) for path in saved) == kept


def test_a_v1_network_agrees_with_the_same_one_in_paddle_3():
    python = python_for(read_lock(EXAMPLE / "job.lock").platforms[this_platform()])
    command = [python, "-B", Path(__file__).with_name("paddle_probe.py")]
    env = {"PYTHONPATH": str(ROOT / "runtime"), "PATH": "/usr/bin:/bin"}

    found = json.loads(subprocess.check_output(command, cwd=EXAMPLE, env=env))

    assert found["ours"] == pytest.approx(found["theirs"], rel=1e-5)
    assert list(found["activations"].values()) == [[1, 2]] * 13
    assert list(found["optimizers"].values()) == [True] * 7


def test_two_ranks_end_with_equal_weights(cli):
    run, log = deploy(cli, "--job", "paddle")

    first, second = re.findall(r"Rank \d has weights (\w+)", log)
    assert first == second
    assert run["metrics"]["accuracy"] >= 0.88
    assert not cli.processes()


def test_exiting_0_with_no_model_is_a_failure(cli):
    job = job_with(cli, {"train.py": "pass"}, framework="paddle", entry="train.py")

    assert deploy(cli, "--job", job, status=1)[0]["reason_code"] == "missing_output"


def test_workers_wait_for_rank_0_for_a_bounded_time(cli):
    files = {"train.py": "import time\nwhile True: print('loading'); time.sleep(0.1)"}
    keys = {"replicas": {"worker": 2}, "max_stall": "3s"}
    job = job_with(cli, files, framework="paddle", entry="train.py", **keys)

    run, _ = deploy(cli, "--job", job, status=1)

    assert run["failed_in"] == "worker-1"
    assert run["last_lines"][0].startswith("rank 0 did not call init_parallel_env() at 127.0.0.1:")
