"""Pack, on the lab's engine and registry. The job is on uargs, so that it needs no TensorFlow."""

import json
import shlex
import subprocess
import sys
from pathlib import Path
from uuid import uuid4

import pytest

from tests.conftest import ROOT
from trainops.config.cluster import Cluster
from trainops.images.registry import Registry, Repository
from trainops.lab import layout, parts, services
from trainops.operations.target import open_environment

TEXT = 'it\'s "$(id)" `id` $HOME; 中文'
SCRIPT = """\
    import argparse, json, os, sys
    from pathlib import Path
    from uaitrain.arch.pytorch import uargs
    parser = argparse.ArgumentParser()
    parser.add_argument("--text")
    parser.add_argument("--fault")
    uargs.add_uai_args(parser)
    args = parser.parse_args()
    if args.fault:
        print("about to fail")
        sys.exit(int(args.fault))
    rows = [path.read_text() for path in sorted(Path(args.data_dir).glob("**/*.csv"))]
    seen = {"text": args.text, "gpus": args.num_gpus, "rows": rows, "code": os.listdir(".")}
    Path(args.output_dir, "model").write_text(json.dumps(seen))
    """


@pytest.fixture
def job(lab):
    spec = {"framework": "command", "entry": ["python", "train.py"], "outputs": ["model"]}
    spec |= {"args": {"text": TEXT}, "inputs": {"data": 'my "rows", a:b'}}
    files = {"job.yml": json.dumps(spec), "train.py": SCRIPT, 'my "rows", a:b/a.csv': "1,2"}
    return lab.write(f"pack-{uuid4().hex[:8]}", files)


def pack(lab, job, *words, status=0):
    out = ("--out", lab.folder / "uaitrain_cmd.txt")
    return lab.json("pack", "--env", "lab", "--job", job, *out, *words, status=status)


def pushed(name, tag="uaitrain"):
    registry = Registry(Cluster(open_environment("lab")))
    return Repository(registry.session, name).digest_of(tag)


def commands_in(folder):
    lines = (folder / "uaitrain_cmd.txt").read_text().splitlines()
    return dict(line.split(": ", 1) for line in lines)


def model_after(lab, command, output):
    (output / "model").unlink(missing_ok=True)
    path = f"{parts.engine()}/usr/bin:{lab.env['PATH']}"
    lab.shell(command, PATH=path, DOCKER_CONFIG=lab.folder)
    return json.loads((output / "model").read_text())


def test_the_pair_is_built_and_tested_and_its_three_commands_run_as_written(lab, job):
    output = lab.folder / "my output"
    packed = pack(lab, job, "--output", output, "--test-set", "args.text=short")
    assert packed["gpu_image"] == f"{layout.REGISTRY}/lab/{job.name}:uaitrain"
    assert pushed(f"lab/{job.name}") == packed["digest"]
    assert pushed(f"lab/{job.name}-cpu") is None
    assert json.loads(Path(packed["test"]["output_dir"], "model").read_text())["text"] == "short"

    commands = commands_in(lab.folder)
    labels = ["CMD Used for deploying", "CMD for CPU local test", "CMD for GPU local test"]
    assert list(commands) == labels
    deploying, cpu, gpu = commands.values()
    # A platform mounts the two folders, and hands the first command to a shell in the GPU image.
    words = shlex.split(gpu)
    platform = shlex.join([*words[: words.index(packed["gpu_image"]) + 1], "sh", "-c", deploying])
    for command, gpus in ((platform, 0), (cpu, 0), (gpu, 1)):
        seen = model_after(lab, command, output)
        assert (seen["text"], seen["gpus"], seen["rows"]) == (TEXT, gpus, ["1,2"])
        assert sorted(seen["code"]) == ["data", "job.yml", "output", "train.py"]
    for image, is_for_gpus in ((packed["cpu_image"], False), (packed["gpu_image"], True)):
        assert ("NVIDIA" in services.docker("inspect", image)) == is_for_gpus


def test_a_failing_test_pushes_nothing_even_after_one_that_passed(lab, job):
    (job / "b.csv").write_text("3,4")
    files = ("--set", "inputs={rows: b.csv}")
    passed = pack(lab, job, *files, "--tag", "good")
    assert json.loads(Path(passed["test"]["output_dir"], "model").read_text())["rows"] == ["3,4"]
    (lab.folder / "uaitrain_cmd.txt").unlink()
    for fault, cause in ((0, "its output folder has no model"), (7, "exited with status 7")):
        said = pack(lab, job, *files, "--set", f"args.fault={fault}", status=1)
        assert cause in said["findings"][0]["problem"]
        assert pushed(f"lab/{job.name}") is None
        assert not (lab.folder / "uaitrain_cmd.txt").exists()
    assert services.docker("images", "--quiet", f"{layout.REGISTRY}/lab/{job.name}:uaitrain") == ""


def test_the_old_flags_pack_the_same_way(lab, job):
    data, output = lab.write(f"{job.name}/test data", {"t.csv": "5,6"}), lab.folder / "out"
    flags = [f"--code_path=./{job.name}/", "--mainfile_path=train.py", "--env=lab"]
    flags += [f"--test_data_path={data}", f"--test_output_path={output}", "--uhub_username=ops"]
    flags += ["--uhub_registry=team", f"--uhub_imagename={job.name}", "--uhub_imagetag=v1"]
    flags += ["--train_params", "--text='${a} b'"]
    command = [sys.executable, ROOT / "scripts/tf_deploy.py", "pack", *flags]
    subprocess.run(command, cwd=lab.folder, env=lab.env, check=True)
    assert pushed(f"team/{job.name}", "v1")
    seen = model_after(lab, commands_in(lab.folder)["CMD for CPU local test"], output)
    assert (seen["text"], seen["rows"]) == ("${a} b", ["5,6"])
    assert "test data" not in seen["code"]
