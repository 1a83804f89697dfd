"""`check` and `bundle --check` compare versions, with or without a host to ask."""

import json
import os
import shutil
import tarfile
from pathlib import Path

import pytest

from tests import gpu_packages
from tests.repositories import apt_repository, needing
from trainops.config.job import load_job
from trainops.images.lock import CondaPackage, Lock, Pins, PythonPackage
from trainops.images.wanted import wanted_by
from trainops.lab import ascend, nvidia

CUDA_13 = ["torch==2.14.1", "nvidia-cuda-runtime==13.0.96"]
CUDA_12 = ["torch==2.10.0", "nvidia-cuda-runtime-cu12==12.8.90"]
V100 = {"card": "V100", "driver": "535.183.01", "architecture": "x86_64"}
H100 = {"card": "H100", "driver": "580.65.06", "architecture": "x86_64"}
PLATFORM = ("--platform", "debian-12-amd64")


def job(cli, pinned, kind="gpu", framework="pytorch"):
    entry = "train.py" if framework == "pytorch" else ["python", "train.py"]
    spec = {"framework": framework, "entry": entry, "resources": {kind: 1}, "python": "3.11"}
    spec |= {"outputs": ["model"], "requirements": "requirements.txt"}
    files = {"job.yml": json.dumps(spec), "train.py": "", "requirements.txt": "torch\n"}
    folder = cli.write("job", files)
    python = CondaPackage(subdir="linux-64", file="python-3.11.9-0.conda", sha256="0" * 64)
    packages = [PythonPackage(requirement=line, sha256=["0" * 64]) for line in pinned]
    platforms = dict.fromkeys(
        ("linux-64", "linux-aarch64"), Pins(conda=[python], packages=packages)
    )
    Lock(wanted=wanted_by(load_job(folder)), platforms=platforms).write(folder / "job.lock")
    return folder


def site(cli, group="gpu", hosts=("g1", "g2"), files=None, **variables):
    """Its hosts are this machine, under other names."""
    variables = {"ansible_connection": "local", **variables}
    own = {host: {"ansible_host": f"127.0.0.{n}"} for n, host in enumerate(hosts, start=1)}
    inventory = {"all": {"vars": variables, "children": {group: {"hosts": own}}}}
    return cli.write("site", {"hosts.yml": json.dumps(inventory), **(files or {})}) / "hosts.yml"


def check(cli, env, folder, status=0):
    return cli("check", "--env", env, "--job", folder, "--offline", status=status).stderr


def listed(*names):
    return [{"source": f"files/{name}", "sha256": "0" * 64} for name in names]


def test_a_job_that_fits_no_host_is_refused_with_one_that_does(cli):
    env = site(cli, trainops_hardware={"gpu": V100})
    said = check(cli, env, job(cli, CUDA_13), status=2)
    assert "g1 and g2: torch 2.14.1 for CUDA 13.0 needs driver 580 or later, not 535.183.01" in said
    assert "This works: torch==2.10.0 (CUDA 12.8) on Python 3.11." in said
    answer = cli.json("check", "--env", env, "--job", job(cli, CUDA_12), "--offline")
    (row,) = answer["versions"]
    assert (row["hosts"], row["cuda"], row["result"]) == (["g1", "g2"], "12.8", "fit")
    assert answer["findings"] == []


def test_only_a_warning_if_some_host_fits_or_the_job_may_be_running_today(cli):
    env = site(cli, trainops_hardware={"g2": H100, "gpu": V100})
    said = check(cli, env, job(cli, CUDA_13))
    assert "g1: warning: torch 2.14.1 for CUDA 13.0 has kernels for" in said
    assert (
        "g2: H100, driver 580.65.06, x86_64, torch 2.14.1 for CUDA 13.0 on Python 3.11: fit" in said
    )
    env = site(cli, trainops_hardware={"gpu": V100})
    assert "warning: torch 2.14.1" in check(cli, env, job(cli, CUDA_13, framework="command"))


def test_what_is_not_known_is_said_and_refuses_nothing(cli):
    folder = job(cli, ["torch==2.30.0+cu140"])
    said = check(cli, site(cli), folder)
    assert "was not compared with its card, driver or architecture" in said
    assert "CUDA 14.0 is not in the compatibility table" in said
    rows = "cuda_drivers: {14: 640}\ntorch: {2.30.0: {python: 3.11, x86_64: {cuda: {14.0: 9.0}}}}"
    own = {"trainops_compatibility": "own.yml", "trainops_hardware": {"gpu": H100}}
    env = site(cli, files={"own.yml": rows}, **own)
    assert "needs driver 640 or later" in check(cli, env, folder, status=2)
    (folder / "job.lock").unlink()
    cli.env["TRAINOPS_CACHE"] = str(cli.folder / "empty")
    assert "not compared with the cards, as it has no lock for linux-64" in check(cli, env, folder)


def test_the_supplied_driver_counts_and_not_the_one_that_it_replaces(cli):
    saved = "index, name, driver_version\n0, NVIDIA H100 80GB HBM3, 550.90.07\n"
    given = {"files": {"g.txt": saved}, "trainops_hardware": {"gpu": {"survey": "g.txt"}}}
    folder = job(cli, CUDA_13)
    assert "not 550.90.07" in check(cli, site(cli, **given), folder, status=2)
    env = site(cli, gpu_packages=listed("nvidia-dkms-580_580.65.06-1_amd64.deb"), **given)
    assert "driver 580.65.06, x86_64, torch 2.14.1" in check(cli, env, folder)


def test_torch_npu_is_compared_with_the_supplied_cann(cli):
    installers = listed(
        "Ascend-hdk-910b-npu-driver_25.2.0_linux-aarch64.run",
        "Ascend-cann-toolkit_8.2.RC1_linux-aarch64.run",
    )
    folder = job(cli, ["torch==2.9.0", "torch-npu==2.9.0"], "npu")
    said = check(cli, site(cli, "npu", npu_installers=installers), folder)
    assert "torch_npu 2.9.0 is made for CANN 8.5.0, not 8.2.RC1" in said
    assert "torch==2.6.0 and torch-npu==2.6.0 on Python 3.11" in said
    hardware = {"npu": {"card": "Ascend 310P3", "architecture": "arm64"}}
    env = site(cli, "npu", npu_installers=installers, trainops_hardware=hardware)
    assert "has 310p chips on aarch64, and no driver in npu_installers" in check(cli, env, folder)


def test_hosts_in_reach_are_asked_and_their_answer_wins(cli):
    programs = cli.write("bin", {"state/model": "v100", "state/driver": "470.57.02"})
    shutil.copy(Path(nvidia.__file__).with_name("nvidia-smi"), programs)
    cli.env |= {"PATH": f"{programs}:{os.environ['PATH']}", "NVIDIA_STAND_IN": f"{programs}/state"}
    env = site(cli, hosts=["g1"], trainops_hardware={"gpu": H100})
    said = cli("check", "--env", env, "--job", job(cli, CUDA_13), status=2).stderr
    assert "and Tesla V100-SXM2-32GB is 7.0" in said
    assert "torch==2.7.1+cu118 (CUDA 11.8 from PyTorch's own index)" in said


@needing("apt-get", "dpkg-deb")
@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the packages are for amd64")
def test_a_bundle_carries_the_drivers_dependencies_and_its_check_judges_the_driver(cli):
    names = [
        "ca-certificates",
        "iproute2",
        "iptables",
        "procps",
        "openssh-client",
        "openmpi-bin",
        "gcc",
        "make",
    ]
    names += [gpu_packages.DEPENDENCY, "linux-headers-6.1.0-1"]
    source = apt_repository(cli.folder / "mirror", [(name, "all", "") for name in names])
    given = {
        "gpu_packages": gpu_packages.driver(cli.folder / "files", "590.48.01"),
        "trainops_bundle": str(cli.folder / "bundle"),
        "trainops_bundle_sources": {"debian-12": [source]},
        "docker_enabled": False,
    }
    words = ("bundle", "--env", site(cli, trainops_hardware={"gpu": H100}, **given), *PLATFORM)
    assert "depends on the kernel release" in cli(*words, status=2).stderr
    words += ("--kernel", "6.1.0-1")
    cli(*words)
    (archive,) = cli.folder.glob("bundle/packages/*-gpu-*.tar")
    with tarfile.open(archive) as tar:
        assert [name.partition("_")[0] for name in tar.getnames()] == ["Packages", "libpciaccess0"]
    assert cli.json(*words, "--check")["versions"][0]["result"] == "fit"

    site(cli, trainops_hardware={"gpu": {"card": "V100"}}, **given)
    (finding,) = cli.json(*words, "--check", status=2)["findings"]
    assert finding["problem"] == "V100 needs driver 580 or earlier, not 590.48.01"
    assert cli.json(*words)["warnings"] == [f"g1 and g2: {finding['problem']}"]
    said = cli(*words, "--check", "--job", job(cli, CUDA_13), status=2).stderr
    assert "has kernels for compute capability 7.5 to 12.0, and V100 is 7.0" in said


def test_a_bundles_check_compares_ascends_installers_with_the_facts_from_the_site(cli):
    installers = listed(
        "Ascend-hdk-910b-npu-driver_25.0.RC1_linux-aarch64.run",
        "Ascend-hdk-310p-npu-driver_25.2.0_linux-aarch64.run",
        "Ascend-cann-toolkit_8.2.RC1_linux-aarch64.run",
        "Ascend-cann-kernels-910b_8.1.RC1_linux-aarch64.run",
    )
    env = site(cli, "npu", ["n1"], npu_installers=installers, trainops_bundle="bundle")
    platform = {"distribution": "debian", "release": "12", "architecture": "arm64", "kernel": "6"}
    machine = {"accelerator": "npu", "name": "n1", "card": "910b", "driver": "23.0.7"}
    facts = {"control": ["amd64"], "hosts": {"n1": platform}, "machines": [machine]}
    file = cli.write("carried", {"facts.json": json.dumps(facts)}) / "facts.json"
    answer = cli.json("bundle", "--env", env, "--facts", file, "--check", status=2)
    assert answer["findings"][-1]["problem"] == (
        "kernels 8.1.RC1 is for that version of CANN, and it has toolkit 8.2.RC1"
    )
    assert answer["warnings"] == [
        "n1: CANN 8.2.RC1 ships with driver 25.2.0, and 25.0.RC1 is older"
    ]


def test_a_host_with_no_driver_tells_its_chip(cli):
    programs = cli.write("bin", {"state/chip": "910b", "state/cards": "8"})
    shutil.copy(Path(ascend.__file__).with_name("lspci"), programs)
    cli.env |= {"PATH": f"{programs}:{os.environ['PATH']}", "ASCEND_STAND_IN": f"{programs}/state"}
    env = site(cli, "npu", ["n1"], trainops_bundle="bundle")
    (row,) = cli.json("bundle", "--env", env, "--check", status=2)["versions"]
    assert (row["card"], row["not_compared"]) == ("910b", ["driver", "CANN"])
    folder = job(cli, ["torch==2.9.0", "torch-npu==2.9.0"], "npu")
    assert "n1: 910b, " in check(cli, site(cli, "npu", ["n1"]), folder)
