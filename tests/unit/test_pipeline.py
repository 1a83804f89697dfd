"""The whole pipeline on a runner that trainops has never heard of: one module and one line."""

from pathlib import Path

import pytest

from tests.memory_runner import Backend, MemoryLauncher
from trainops import runners
from trainops.config.environment import open_environment
from trainops.errors import InputError, StageError
from trainops.operations.deploy import Options, deploy
from trainops.operations.lookup import list_runs, open_run
from trainops.operations.preview import check, dry_run
from trainops.operations.resume import resume
from trainops.operations.target import open_target
from trainops.progress import Progress

JOB = "framework: command\nentry: [python, train.py]\nargs: {rate: 1}\noutputs: [model]\n"


@pytest.fixture
def env(tmp_path, monkeypatch):
    monkeypatch.setitem(runners.RUNNERS, "memory", "tests.memory_runner:MemoryRunner")

    monkeypatch.setenv("TRAINOPS_HOME", str(tmp_path / "home"))
    for name, value in {"records": {}, "plans": {}, "is_paused": False}.items():
        monkeypatch.setattr(Backend, name, value)
    (tmp_path / "job").mkdir()
    (tmp_path / "job/job.yml").write_text(JOB)
    (tmp_path / "job/train.py").touch()
    settings = f"trainops_runner=memory\ntrainops_grace=7s\ntrainops_job={tmp_path}/job"
    (tmp_path / "site.ini").write_text(f"[all:vars]\n{settings}\n")
    return str(tmp_path / "site.ini")


def deployed(env, *sets, **options):
    return deploy(open_target(env, None, sets), Progress(), Options(**options))


def test_a_deploy_goes_through_every_stage_and_returns_the_output(env):
    progress = Progress()

    run = deploy(open_target(env, None), progress, Options())

    stages = [stage.name for stage in progress.done]
    assert stages == ["check", "hosts", "cluster", "image", "data", "run", "collect"]
    assert (run.state, run.runner, run.image) == ("succeeded", "memory", "memory")
    assert Path(run.output_dir, "model").read_text() == "python train.py --rate=1"
    plan = Backend.plans[run.id]
    assert (plan.grace_seconds, plan.about["id"]) == (7, run.id)


def test_an_active_run_is_joined_listed_stopped_and_resumed(env):
    Backend.is_paused = True
    first = deployed(env, detach=True)

    assert deployed(env, detach=True).id == first.id
    other = deployed(env, "args.rate=2", detach=True)
    assert {run.id for run in list_runs(open_environment(env), None, 0)[0]} == {first.id, other.id}
    with open_run(open_environment(env), first.id) as (runner, record):
        assert runner.stop(record).state == "stopped"
    Backend.is_paused = False
    resumed = resume(env, first.id, ["args.rate=3"], Progress())

    assert (resumed.id, resumed.launch, resumed.state) == (first.id, 2, "succeeded")
    assert Path(resumed.output_dir, "model").read_text() == "python train.py --rate=3"


def test_a_named_run_trains_once(env):
    first = deployed(env, name="nightly")
    plan = Backend.plans[first.id]

    assert deployed(env, name="nightly").launched == first.launched
    assert Backend.plans[first.id] is plan


def test_of_two_concurrent_deploys_only_the_first_to_reserve_starts(env, monkeypatch):
    Backend.is_paused, winners = True, []

    def let_another_pass(launcher, record, stage):
        monkeypatch.setattr(MemoryLauncher, "prepare_image", lambda *_: None)
        winners.append(deployed(env, detach=True))

    monkeypatch.setattr(MemoryLauncher, "prepare_image", let_another_pass)

    assert deployed(env, detach=True).id == winners[0].id
    assert list(Backend.plans) == [winners[0].id]


def test_a_dry_run_and_a_check_start_nothing(env):
    target = open_target(env, None)

    preview = dry_run(target, Progress(), Options())

    assert preview.plan.replicas[0].command == ["python", "train.py", "--rate=1"]
    assert check(target, offline=False) == []
    assert Backend.records == Backend.plans == {}


def test_a_failed_check_or_stage_starts_nothing(env, monkeypatch):
    def refuse(*_):
        raise StageError.at("memory", "is full", "Wait.")

    with pytest.raises(InputError, match="missing"):
        deployed(env, "inputs.rows=missing.csv")
    monkeypatch.setattr(MemoryLauncher, "allocate", refuse)
    with pytest.raises(StageError, match="is full"):
        deployed(env)

    assert Backend.records == Backend.plans == {}


def test_a_misspelt_runner_is_refused_with_the_registered_names(env):
    with pytest.raises(InputError) as raised:
        deployed(env, "trainops_runner=memroy")

    assert 'Did you mean "memory"?' in raised.value.findings[0].remedy


def test_a_callers_progress_may_have_a_report_of_its_own(env):
    class Reporting(Progress):
        def report(self, *_):
            """The release had no such method, so a subclass was free to use the name."""

    with pytest.raises(InputError, match="does not exist"):
        deploy(open_target(env, None, ["inputs.train=absent"]), Reporting(), Options())
