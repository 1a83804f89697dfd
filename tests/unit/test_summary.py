"""A run's summary: its metrics, its advice and its `Next:` lines."""

import shlex
from datetime import UTC, datetime
from typing import get_args

import pytest
from invoke.parser import Parser

from trainops.cli import namespace, show
from trainops.cli.next_steps import AFTER_FAILURE, next_steps
from trainops.runs.metrics import describe_metrics
from trainops.runs.reasons import REMEDIES, remedy_for
from trainops.runs.record import Record, Request, State
from trainops_supervisor import rules
from trainops_supervisor.metrics import Readings

PARSER = Parser(namespace.to_contexts())
EASYREC = {
    "step": 400,
    "loss": 0.29301,
    "auc": 0.9248,
    "global_step": 400,
    "loss/loss/cross_entropy_loss": 0.29301,
    "loss/loss/total_loss": 0.29301,
}


def run(state="failed", code=None, sets=(), params=(), **more):
    request = Request(
        job_home="/jobs/my ctr",
        job_file="job.yml",
        sets=list(sets),
        params=list(params),
        inputs={},
        fingerprint="",
    )
    fields = {"id": "ctr-1", "env": "prod", "job": "ctr", "user": "li", "commit": None} | more
    return Record(
        state=state, reason_code=code, created=datetime.now(UTC), request=request, **fields
    )


def offered(record):
    """The `Next:` commands, as Invoke parses them."""
    lines = (shlex.split(command)[1:] for command, _ in next_steps(record, "prod"))
    return [PARSER.parse_argv(words)[0] for words in lines]


def tasks(record):
    return [call.name for call in offered(record)]


@pytest.mark.parametrize(
    ("metrics", "described"),
    [
        (EASYREC, "step 400, loss 0.293, auc 0.9248"),
        (
            EASYREC | {"loss": 0.5},
            "step 400, loss 0.5, auc 0.9248, loss/loss/cross_entropy_loss 0.293",
        ),
        ({"loss": 1, "loss/l2": 0.25, "loss/total": 1}, "loss 1, loss/l2 0.25"),
        ({"loss": 0.5, "val_loss": 0.5}, "loss 0.5, val_loss 0.5"),
        ({"eval/recall": 1, "eval/precision": 1}, "eval/recall 1, eval/precision 1"),
        ({"Step": 351, "global_step": 1234567, "loss": None}, "step 1234567, loss NaN"),
    ],
)
def test_each_metric_is_given_once_and_none_is_lost(metrics, described):
    assert ", ".join(describe_metrics(run(metrics=metrics))) == described


def test_the_summary_has_one_step_and_one_loss_and_the_json_has_every_name(capsys):
    record = run("succeeded", metrics=EASYREC, global_step=400)
    show.run(record, "prod", as_json=False)
    said = capsys.readouterr().out
    assert (said.count("400"), said.count("0.293")) == (1, 1)
    assert record.as_json()["metrics"] == EASYREC


def test_every_reason_code_has_its_own_next_steps():
    assert set(AFTER_FAILURE) == {*REMEDIES, "stopped", "not_started"}


@pytest.mark.parametrize("state", get_args(State))
def test_every_command_that_is_offered_parses_and_names_the_environment(state):
    for code in (None, "from_a_newer_version", *AFTER_FAILURE):
        calls = offered(run(state, code, failed_in="worker-1"))
        assert {call.as_kwargs["env"] for call in calls} == {"prod"}


@pytest.mark.parametrize(
    ("record", "wanted"),
    [
        (run(code="replica_failed"), ["logs", "deploy", "resume"]),
        (run(code="missing_output"), ["logs", "deploy"]),
        (run(code="nan_loss"), ["logs", "report", "deploy"]),
        (run(code="expect_failed"), ["fetch", "logs", "report", "deploy"]),
        (run(code="upload_failed", output_dir="/here"), ["logs", "resume"]),
        (run(code="evicted"), ["logs", "resume"]),
        (run(code="image_pull"), ["verify", "resume"]),
        (run(code="not_started"), ["deploy"]),
        (run(code="replica_failed", is_benchmark=True), ["logs", "runs"]),
        (run("stopped", "stopped"), ["logs", "resume"]),
        (run("succeeded"), ["fetch", "logs", "deploy", "runs"]),
        (run("pending"), ["logs", "status", "resume", "stop"]),
        (run("starting", "image_pull"), ["logs", "status", "verify", "stop"]),
        (run("running"), ["logs", "status", "stop"]),
        (run("stopping"), ["logs", "status"]),
    ],
)
def test_the_next_steps_fit_the_cause(record, wanted):
    assert tasks(record) == wanted


def test_deploying_again_repeats_the_request_without_the_name_that_is_used_up():
    record = run(code="missing_output", name="nightly", sets=["args.x={a b}"], params=["ds=1"])
    again = offered(record)[-1].as_kwargs
    assert (again["job"], again["name"]) == ("/jobs/my ctr", None)
    assert (again["set"], again["param"]) == (["args.x={a b}"], ["ds=1"])
    assert offered(run(code="not_started", name="nightly"))[-1].as_kwargs["name"] == "nightly"


def test_deploying_again_names_a_job_file_that_its_folder_would_not_find():
    record = run(code="missing_output")
    record.request.job_file = "fast.yml"
    assert offered(record)[-1].as_kwargs["job"] == "/jobs/my ctr/fast.yml"


@pytest.mark.parametrize(
    ("source", "key"), [("ps-1", "resources.ps.memory"), ("export", "resources.memory")]
)
def test_more_memory_goes_to_the_role_that_ran_out(source, key):
    resume = offered(run(code="out_of_memory", failed_in=source))[-1]
    assert resume.as_kwargs["set"] == [f"{key}=SIZE"]


@pytest.mark.parametrize(("metrics", "advice"), [({}, "metrics.json"), ({"auc": 0.1}, "longer")])
def test_a_metric_that_was_never_reported_is_not_blamed_on_the_training(metrics, advice):
    (reason,) = rules.misses([{"metric": "auc", "operator": ">=", "value": 0.5}], Readings(metrics))
    assert advice in remedy_for(run(code="expect_failed", reason=reason))


def test_kubectl_is_advised_only_on_a_cluster():
    assert "kubectl" in remedy_for(run(code="start_timeout", form="jobs"))
    assert "kubectl" not in remedy_for(run(code="start_timeout", hosts=["npu1"]))


@pytest.mark.parametrize("folder", ["s3://runs/ctr-1/output", "s3://runs/ctr-1/output/"])
def test_the_address_of_a_model_has_no_double_slash(folder, capsys):
    show.run(run("succeeded", output_uri=folder, models=["model.txt"]), "prod", as_json=False)
    assert " s3://runs/ctr-1/output/model.txt\n" in capsys.readouterr().out


def test_names_that_an_id_cannot_hold_are_shown_as_they_were_typed(capsys):
    record = run("running", id="run-a-476aba55", name="夜间 Run_A", job="点击率")
    show.runs([record], "prod")
    show.run(record, "prod", as_json=False)
    said = capsys.readouterr().out
    assert (said.count("夜间 Run_A"), said.count("点击率")) == (2, 2)
    show.runs([run("running", name="ctr-1")], "prod")
    assert "NAME" not in capsys.readouterr().out
