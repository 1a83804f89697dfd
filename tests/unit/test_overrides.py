"""`--set` with an empty value, and `--set` on top of a default."""

import pytest

from tests.unit.test_job import HEAD, LAYOUT
from trainops.checks.files import check_job
from trainops.config.job import load_job
from trainops.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text, *sets):
        (tmp_path / "job.yml").write_text(HEAD + text)
        return load_job(tmp_path, sets)

    return load


@pytest.mark.parametrize(
    ("written", "key", "without"),
    [
        ("args: {lr: 1, lr2: 2}", "args.lr", "args: {lr2: 2}"),
        ("Args: {--lr: 1, n: 2}", "args.lr", "args: {n: 2}"),
        ("args: {a.b: 1, a.c: 2}", "args.a.b", "args: {a.c: 2}"),
        ("args: {a: {b: 1, c: 2}}", "args.a.b", "args: {a.c: 2}"),
        ("args: {a: {b: 1}, a.c: 2, n: 3}", "args.a", "args: {n: 3}"),
        ("args: {n: 3}", "args.absent", "args: {n: 3}"),
        ("inputs: {model: m, train: t}", "inputs.model", "inputs: {train: t}"),
        ("expect: {auc: '> 1', eval.loss: '< 1'}", "expect.eval.loss", "expect: {auc: '> 1'}"),
        ("params: {ds: 1}", "params.ds", ""),
        ("inputs: {a: a}\nmin_rows: {a: 5}", "min_rows.a", "inputs: {a: a}\nmin_rows: {}"),
        ("resources: {cpu: 1, ps: {cpu: 2}}", "resources.ps.cpu", "resources: {cpu: 1}"),
        ("replicas: {chief: 1, ps: 1}", "replicas.ps", ""),
        ("", "replicas.evaluator", ""),
        ("", "expect.auc", ""),
    ],
)
def test_an_empty_value_removes_the_key(load, written, key, without):
    assert load(written, f"{key}=").spec.model_dump() == load(without).spec.model_dump()


def test_a_later_value_replaces_a_removed_one(load):
    assert load("args: {lr: 1}", "args.lr=", "args.lr=2").arguments(LAYOUT) == ["--lr=2"]


@pytest.mark.parametrize(
    ("written", "key", "said"),
    [
        ("", "expcet.auc", 'Did you mean "expect"'),
        ("replicas: {worker: 1}", "replicas.wroker", 'Did you mean "worker"'),
        ("inputs: {a: a}\nargs: {x: '${inputs.a}'}", "inputs.a", "inputs.a"),
    ],
)
def test_a_removal_that_cannot_be_meant_is_refused(load, written, key, said):
    with pytest.raises(InputError, match=said):
        load(written, f"{key}=")


@pytest.mark.parametrize(
    ("written", "sets", "is_warned"),
    [
        ("", ["replicas.worker=2"], True),
        ("", ["replicas.worker=2", "replicas.ps=1"], True),
        ("", ["replicas.worker=2", "replicas.chief=1"], False),
        ("", ["replicas.chief=0", "replicas.worker=2"], False),
        ("", ["replicas={worker: 2}"], False),
        ("replicas: {worker: 1}", ["replicas.worker=2"], False),
    ],
)
def test_the_default_chief_is_not_dropped_silently(load, written, sets, is_warned):
    said = [str(finding) for finding in check_job(load(written, "outputs=[m]", *sets))]
    assert [("warning" in text and "replicas.chief=1" in text) for text in said] == (
        [True] if is_warned else []
    )
