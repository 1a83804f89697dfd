"""Which torch a pytorch job is locked to. Only the CPU build is installed."""

import json
import subprocess
from pathlib import Path

import pytest
from packaging.version import Version

from tests.integration.jobs import script_job
from tests.packages import wheel
from trainops.compatibility.table import read_table
from trainops.images.lock import needs_cuda, read_lock
from trainops.images.python_env import install_for_image

pytestmark = pytest.mark.slow

SCRIPT = """
    import numpy, torch, torchvision
    kept = torchvision.ops.nms(torch.tensor([[0.0, 0, 1, 1]] * 2), torch.tensor([1.0, 2]), 0.5)
    save(text=json.dumps([torch.version.cuda, numpy.__version__, kept.numpy().tolist()]))
"""


def locked(cli, requirements, platform="linux-64", **resources):
    keys = {"framework": "pytorch", "entry": "train.py", "requirements": "r.txt"}
    job = script_job(cli, SCRIPT, resources=resources, **keys)
    (job / "r.txt").write_text(requirements)
    cli("lock", "--job", job, "--platform", platform)
    return job, read_lock(job / "job.lock").platforms[platform]


def test_with_no_cards_what_needs_torch_gets_conda_forges(cli):
    wheel(cli.folder / "job", "own_model", requires=["torch<2.6", "torchvision"])
    job, pins = locked(cli, "./own_model-1-py3-none-any.whl\nnumpy==1.26.4\nnvidia-cublas-cu12")
    assert pins.versions()["torch"] == "2.5.1"
    assert not {"torch", "torchvision", "triton"} & {each.name for each in pins.packages}
    assert not needs_cuda(pins.packages)
    run = cli.json("deploy", "--job", job)
    assert json.loads(Path(run["output_dir"], "model").read_text()) == [None, "1.26.4", [1]]


def test_the_cpu_build_works_from_a_bundle_and_where_it_is_sent(cli):
    job = script_job(cli, "import torch; save()", framework="pytorch", entry="train.py")
    cli("lock", "--job", job)
    (built := cli.folder / "built").mkdir()
    install_for_image(read_lock(job / "job.lock"), "linux-64", built, str(cli.folder / "there"))
    torchrun = (built / "python").rename(cli.folder / "there") / "bin/torchrun"
    assert "--nproc-per-node" in subprocess.check_output([torchrun, "--help"], env={}, text=True)

    cli("bundle", "--job", job, "--out", bundle := cli.folder / "bundle")
    nowhere = dict.fromkeys(("HTTPS_PROXY", "CONDA_CHANNEL_ALIAS"), "http://127.0.0.1:1")
    cli.env |= {"TRAINOPS_CACHE": str(cli.folder / "empty"), **nowhere}
    run = cli.json("deploy", "--job", job, "--set", f"trainops_bundle={bundle}")
    assert run["state"] == "succeeded"


def test_with_a_gpu_it_is_pypis_even_beside_a_cpu_build(cli):
    wheel(cli.folder / "cpu", "torch", "2.10.0+cpu")
    cli.env["PIP_FIND_LINKS"] = str(cli.folder / "cpu")
    _, pins = locked(cli, "torchvision", gpu=1)
    assert (pins.versions()["torch"], pins.conda_packages) == ("2.10.0", [])
    assert needs_cuda(pins.packages)


@pytest.mark.parametrize("platform", ["linux-64", "linux-aarch64"])
@pytest.mark.parametrize("asked", ["", "torch==2.7.1", "torch_npu==2.7.1.post2"])
def test_with_an_npu_torch_npu_matches_a_cpu_build(cli, platform, asked):
    _, pins = locked(cli, asked, platform, npu=1)
    torch, torch_npu = (pins.versions()[name] for name in ("torch", "torch-npu"))
    assert Version(torch_npu).base_version == torch
    assert asked.partition("==")[2] in ("", torch, torch_npu)
    assert read_table().canns_for(torch_npu)
    assert not needs_cuda(pins.packages)


def test_on_arm_with_no_cards_it_has_no_cuda(cli):
    assert not needs_cuda(locked(cli, "", "linux-aarch64")[1].packages)


def test_a_torch_that_conda_forge_lacks_is_pypis_with_a_warning(cli):
    wheel(cli.folder / "job/w", "nvidia_cublas")
    wheel(cli.folder / "links", "torch", "99", requires=["nvidia-cublas==1"])
    cli.env["PIP_FIND_LINKS"] = str(cli.folder / "links")
    job, _ = locked(cli, "-f w\ntorch>=99")
    assert "gigabytes of CUDA" in cli("check", "--job", job, "--offline").stderr
