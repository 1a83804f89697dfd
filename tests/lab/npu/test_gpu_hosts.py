"""playbooks/gpu.yml, with the real apt, Docker, containerd and cluster, on stand-in packages."""

import json
import re
import shlex
import subprocess

import pytest

from tests import gpu_packages
from tests.gpu_packages import DEPENDENCY, LSPCI, NVSWITCH, RUNTIME_LOG
from tests.integration.jobs import script_job
from tests.lab.lab import EVERYTHING
from tests.lab.npu.hosts import NO_CLUSTER_OR_REGISTRY
from trainops.lab import layout

OLD, NEW = "570.172.08", "580.65.06"
BOOT = "cat /proc/sys/kernel/random/boot_id"


def fit_cards(lab, host, switches=""):
    lspci = f"printf %s {shlex.quote(LSPCI + switches)} >/usr/local/sbin/lspci"
    lab.on(
        host, f"{lspci}; chmod +x /usr/local/sbin/lspci; mkdir -p /lib/modules/$(uname -r)/build"
    )


def site(lab, groups, **variables):
    """A variant of the lab, with its own bundle. The machine's kernel has no headers in Debian."""
    bundle = lab.folder / "bundle"
    if not bundle.exists():
        subprocess.run(
            ["cp", "-a", "--reflink=auto", layout.cache() / "bundle", bundle], check=True
        )
    return lab.variant(groups, trainops_bundle=str(bundle), gpu_build_tools=False, **variables)


def play(lab, env, *options, status=0):
    said = lab.shell(f"ansible-playbook -i {env} playbooks/gpu.yml {' '.join(options)}", status)
    return " ".join(said.split())


def held(lab, host):
    return [name for name in lab.on(host, "apt-mark showhold").split() if "nvidia" in name]


@pytest.mark.changes_hosts
def test_nodes_get_the_driver_the_runtime_and_the_device_plugin_from_the_bundle(cluster):
    lab, folder = cluster, cluster.folder / "files"
    fit_cards(lab, "node1", NVSWITCH), fit_cards(lab, "node2")
    image = folder / "plugin.tar"
    packages = gpu_packages.driver(folder, NEW) + gpu_packages.toolkit(folder)
    image.write_bytes((layout.cache() / "bundle/images/amd64/pause.tar").read_bytes())
    groups = {"control_plane": ["node1"], "workers": ["node2", "node3"], "gpu": ["node1", "node2"]}
    env = site(lab, groups, gpu_packages=packages, gpu_device_plugin=gpu_packages.pinned(image))
    lab("bundle", "--env", env)
    folder.rename(lab.folder / "left-at-home")
    only_gpu = "--skip-tags=firewall,trainer,docker,registry_login,open_mpi"

    before = lab.on("node1", EVERYTHING)
    foreseen = play(lab, env, only_gpu, "--check", "--diff")
    assert lab.on("node1", EVERYTHING) == before
    assert lab.kubectl("get", "runtimeclasses", "-oname") == ""
    assert f"install nvidia-fabricmanager-580 {NEW}-1" in foreseen
    done = play(lab, env, only_gpu, "--diff")
    changes = r"ok=\d+ (changed=\d+)"
    assert re.findall(changes, foreseen) == re.findall(changes, done)

    assert lab.on("node2", f"dpkg-query --show {DEPENDENCY}; cat /run/persistenced-flags").endswith(
        "\n--persistence-mode"
    )
    assert held(lab, "node2") == [
        *("nvidia-container-toolkit-base", "nvidia-dkms-580", "nvidia-utils-580")
    ]
    assert lab.on("node1", "systemctl is-active nvidia-fabricmanager") == "active"
    pods = lab.kubectl(
        "get", "pods", "-nkube-system", "-lname=nvidia-device-plugin-amd64", "-ojson"
    )
    running = {p["spec"]["nodeName"]: p["status"]["phase"] for p in json.loads(pods)["items"]}
    assert running == {"node1": "Running", "node2": "Running"}
    assert " create " in lab.on("node2", f"cat {RUNTIME_LOG}")
    assert "nvidia" in json.loads(lab.on("node2", "docker info --format '{{json .Runtimes}}'"))

    again = lab.json(
        "bootstrap", "--env", env, "--gpu", "--tags", "containerd,docker,gpu_driver,gpu_runtime"
    )
    assert again["changes"] == []


@pytest.mark.changes_hosts
def test_deploy_installs_the_driver_and_an_upgrade_waits_for_leave_and_for_idle_cards(bare):
    lab, folder = bare, bare.folder / "files"
    fit_cards(lab, "node1", NVSWITCH)

    def with_driver(version):
        packages = gpu_packages.driver(folder / version, version)
        variables = {"gpu_packages": packages, "docker_enabled": False, **NO_CLUSTER_OR_REGISTRY}
        env = site(lab, {"gpu": ["node1"]}, **variables)
        lab("bundle", "--env", env)
        return env

    lab("deploy", "--env", with_driver(OLD), "--job", script_job(lab, "save()"), "--yes")
    assert OLD in lab.on("node1", "nvidia-smi")

    env, boot = with_driver(NEW), lab.on("node1", BOOT)
    allowed = "--extra-vars=gpu_allow_upgrade=true"
    assert f"would replace driver {OLD} with {NEW}" in play(lab, env, status=2)
    lab.on("node1", "echo 4242 >/var/lib/nvidia-stand-in/busy.1")
    assert "in use: card 1 by process 4242" in play(lab, env, allowed, status=2)
    lab.on("node1", "rm /var/lib/nvidia-stand-in/busy.1")
    assert OLD in lab.on("node1", "nvidia-smi")

    said = play(lab, env, allowed, "--tags=gpu_driver", status=2)
    assert "node1: needs a reboot for its new driver" in said
    assert lab.on("node1", BOOT) == boot
    lab.follow("operate/nvidia-setup.md", "upgrade", ENV=env)
    assert lab.on("node1", BOOT) != boot
    assert NEW in lab.on("node1", "nvidia-smi; systemctl is-active nvidia-fabricmanager")
    assert held(lab, "node1") == ["nvidia-dkms-580", "nvidia-fabricmanager-580", "nvidia-utils-580"]
