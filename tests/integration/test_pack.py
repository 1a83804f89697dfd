"""Pack, as far as it goes with no Docker engine."""

import runpy
import shlex
from dataclasses import replace
from pathlib import Path

import pytest

from tests.conftest import ROOT
from trainops.errors import InputError
from trainops.images import code, tensorflow_versions
from trainops.images.lock import read_lock
from trainops.operations.pack import commands, packing
from trainops.operations.pack.old_flags import OldFlags, target_for
from trainops.operations.target import open_target
from trainops.progress import Progress

parse = runpy.run_path(str(ROOT / "scripts/tf_deploy.py"))["parse"]
REQUIRED = ["pack", "--code_path=c", "--mainfile_path=m", "--uhub_imagename=n"]
REQUIRED += ["--test_data_path=d", "--test_output_path=o"]
INVENTORY = "localhost\n[all:vars]\ntrainops_registry=127.0.0.1:1/ours\n"


@pytest.fixture
def flags(cli, monkeypatch):
    monkeypatch.chdir(cli.folder)
    env = cli.write("env", {"hosts": INVENTORY})
    files = {"src/m.py": "from uaitrain.arch.tensorflow import uflag\n", "data/rows": "1"}
    folder = cli.write("code", files)
    paths = (folder / "data", cli.folder / "out")
    return OldFlags(folder, "./src/m.py", *paths, "n", ai_arch_v="tensorflow-1.1.0", env=str(env))


def refusal(flags, **changes):
    changed = replace(flags, **changes)
    with pytest.raises(InputError) as caught, target_for(changed) as target:
        packing.pack(target, Progress(), changed.options)
    return str(caught.value)


@pytest.mark.parametrize(
    ("words", "named"),
    [
        (["--uhub_password=hunter2"], "REGISTRY_PASSWORD"),
        (["--private_key", "hunter2"], "STORE_SECRET_KEY"),
        (["--public_key", "hunter2"], "STORE_ACCESS_KEY"),
        (["--uhub_pass=hunter2", "--key", "hunter2"], "--uhub_pass, --key"),
    ],
)
def test_a_secret_is_refused_and_never_repeated(words, named, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse([*REQUIRED, *words])
    said = capsys.readouterr().err
    assert named in said
    assert "hunter2" not in said


def test_train_params_may_be_a_word_that_looks_like_a_flag():
    assert parse([*REQUIRED, "--train_params", "--max_step=5"]).train_params == "--max_step=5"


def test_the_old_flags_make_a_locked_job_and_leave_the_code_alone(flags, monkeypatch):
    monkeypatch.setenv("REGISTRY_PASSWORD", "hunter2")
    flags = replace(flags, train_params="--a='$b ${c}'", uhub_registry="team", uhub_username="me")
    with target_for(flags) as target:
        job, settings = target.job, target.environment.settings
        lock = read_lock(job.folder / "job.lock")
        assert "data/rows" not in map(str, code.code_files(job))
        mounts = {"/data/data": Path("/my, data")}
        lines = commands.write(Path("cmd"), target, ("r/cpu", "r/gpu"), mounts, has_gpu=True)
    assert lock.wanted.python == "3.6"
    assert "tensorflow==1.1.0" in [p.requirement for p in lock.platforms["linux-64"].packages]
    assert settings.trainops_registry == "127.0.0.1:1/team"
    assert "hunter2" in target.environment.secrets
    assert sorted(path.name for path in flags.code_path.iterdir()) == ["data", "src"]

    deploying, cpu, gpu = map(shlex.split, lines.values())
    assert deploying == ["python", "/data/src/m.py", "--a=$b ${c}"]
    assert cpu[cpu.index("r/cpu") + 1 :][:3] == deploying
    assert 'type=bind,"source=/my, data",target=/data/data' in cpu
    assert (cpu[-1], gpu[-1]) == ("--num_gpus=0", "--num_gpus=1")
    assert ("--gpus=1" in cpu, "--gpus=1" in gpu) == (False, True)


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({"ai_arch_v": "tensorflow-1.1.7"}, "--ai_arch_v: tensorflow-1.1.7 is not available for"),
        ({"ai_arch_v": "caffe-1.0.0"}, "is not a TensorFlow release"),
        ({"ai_arch_v": None}, "--ai_arch_v: no framework is named"),
        ({"python_version": "python-2.7.6"}, "Jobs need Python 3.6 or later"),
        ({"mainfile_path": "m.py"}, "--mainfile_path: m.py is not a file"),
        ({"train_params": "--data_dir /x"}, "--train_params: --data_dir would override"),
        ({"train_params": "--a='1\n2'"}, "--train_params: an argument holds a line break"),
        ({"uhub_username": "me"}, "Export REGISTRY_PASSWORD"),
        ({"uhub_registry": "host/team"}, "--uhub_registry: is not a namespace"),
        ({"uhub_imagename": "../N"}, "is not one that Docker takes"),
        ({"test_data_path": Path("none")}, "none: is not a folder"),
        ({"set": ["trainops_base_images={cpu: b}"]}, "there is no base image for a gpu job"),
        ({"set": ["trainops_builder=localhost"]}, "which a builder cannot see"),
    ],
)
def test_a_mistake_is_named_before_anything_is_built(flags, changes, said, monkeypatch):
    monkeypatch.delenv("REGISTRY_PASSWORD", raising=False)
    assert said in refusal(flags, **changes)


def test_each_tensorflow_gets_a_python_that_it_has_wheels_for():
    pythons = {"1.12.3": "3.6", "1.15": "3.7", "2.4.4": "3.8", "2.10.1": "3.10", "2.20.0": "3.11"}
    assert {v: tensorflow_versions.choose(f"tensorflow-{v}", None)[0] for v in pythons} == pythons
    assert tensorflow_versions.choose("tensorflow-2.20", "python-3.12.1") == (
        "3.12",
        ["tensorflow==2.20.*"],
    )


def test_a_job_that_cannot_be_judged_from_one_container_is_refused(cli):
    job = cli.write("job", {"job.yml": "framework: command\nentry: ['true']\n"})
    for name, cause in ((str(job), "names no outputs"), ("easyrec", "need a runner")):
        [finding] = commands.check(open_target("local", name).job)
        assert cause in finding.problem
