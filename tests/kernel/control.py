"""The control machine: the user's commands, run in the guests' network, and their inventory."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

from tests.conftest import ROOT, Cli
from tests.kernel import disks, layout, services
from tests.kernel.network import SSH_SOCKETS
from trainops.config.document import read_yaml
from trainops.lab import archives
from trainops.lab import layout as lab

BIN = Path(sys.executable).parent
LONGEST_COMMAND = 3 * 3600
LAB_OVERRIDES = ROOT / "inventory/lab/group_vars/all/containers.yml"
STORAGE = "/mnt/trainops"
"""The default of trainops_storage_path."""


class Control(Cli):
    def __init__(self, network, folder, **groups):
        """`groups` are the inventory's, each a list of guests."""
        super().__init__(folder)
        self.network, self.inventory = network, folder / "guests"
        self.bundle, self.kubeconfig = lab.cache() / "guests/bundle", folder / "kubeconfig"
        self.env["PATH"] = f"{BIN}:{self.bundle}/programs/amd64:{os.environ['PATH']}"
        self.env["NO_PROXY"] = self.env["no_proxy"] = "*"
        hosts = {
            group: {"hosts": {guest.name: {"ansible_host": guest.address} for guest in guests}}
            for group, guests in groups.items()
        }
        files = {"hosts.yml": hosts, "group_vars/all.yml": self._variables()}
        self.write("guests", {name: json.dumps(data, default=str) for name, data in files.items()})

    def make_bundle(self, *options):
        """The one command that runs outside the network. With --platform, it asks no host."""
        Cli(self.folder)("bundle", "--env", self.inventory, "--platform", layout.PLATFORM, *options)

    def invoke(self, task, *words):
        """Run a task, and return its standard output."""
        return self._run(task, "invoke", task, "--env", self.inventory, *words)

    def play(self, playbook, *options):
        """Run a playbook, and return the output of each task that changed something."""
        command = ("ansible-playbook", "-i", self.inventory, ROOT / "playbooks" / playbook)
        tasks = self._run(playbook, *command, *options).split("\nTASK [")[1:]
        return [task for task in tasks if re.search(r"(?m)^changed: ", task)]

    def kubectl(self, *words):
        options = (f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.folder}")
        return self.network.attempt("kubectl", *options, *words, env=self.env).stdout.strip()

    def _run(self, name, *command):
        """Both streams go to files, which can be followed while the command runs."""
        number = len(list(self.network.logs.glob("*.out"))) + 1
        out, err = (self.network.logs / f"{number}-{name}.{end}" for end in ("out", "err"))
        with out.open("w") as stdout, err.open("w") as stderr:
            streams = {"stdin": subprocess.DEVNULL, "stdout": stdout, "stderr": stderr}
            inside = self.network.inside(*command)
            done = subprocess.run(inside, env=self.env, timeout=LONGEST_COMMAND, **streams)
        assert done.returncode == 0, f"{out.read_text()[-4000:]}\n{err.read_text()[-4000:]}"
        return out.read_text()

    def _variables(self):
        """Addresses, logins, waits and the images at hand. No default of a role is switched off."""
        state, images = self.network.state, archives.build_all()
        patches = read_yaml(LAB_OVERRIDES).data["kubernetes_addon_patches"]
        return {
            "ansible_user": layout.USER,
            "ansible_become_password": (disks.keys() / "password").read_text(),
            "ansible_ssh_common_args": f"-F {self.network.ssh_config} -o ConnectTimeout=300",
            "ansible_control_path_dir": SSH_SOCKETS,
            "ansible_timeout": 300,
            "kubernetes_timeout_minutes": 30,
            "base_time_servers": [layout.GATEWAY],
            "trainops_runner": "kubernetes",
            "trainops_kubeconfig": self.kubeconfig,
            "trainops_bundle": self.bundle,
            "trainops_kubernetes_image_repository": f"{layout.REGISTRY}/kubernetes",
            "trainops_etcd_tag": "3.5.16-0",
            "trainops_coredns_tag": "v1.8.4",
            # That CoreDNS is too old for kubeadm's configuration.
            "kubernetes_addon_patches": {"configmap/coredns": patches["configmap/coredns"]},
            "trainops_images": {name: images[name] for name in sorted(images.keys() - {"busybox"})},
            "trainops_registry": f"{layout.REGISTRY}/guests",
            "trainops_registry_username": layout.USER,
            "trainops_registry_password": (state / "registry-password").read_text(),
            "trainops_registry_ca": state / "ca.crt",
            "trainops_base_images": {"cpu": services.BASE_IMAGE},
            "trainops_docker_host": services.DOCKER_HOST,
            "trainops_storage_source": f"{layout.ADDRESSES['nas']}:{layout.EXPORT}",
        }
