"""Installing supplied package files, with the real dnf in a folder."""

import os
import shutil
import subprocess

import pytest

from tests.playbooks import Site
from tests.repositories import needing, rpm_repository


@needing("dnf", "createrepo_c", "rpmbuild")
@pytest.mark.skipif(os.geteuid() != 0, reason="dnf installs only for root")
def test_dnf_installs_files_that_it_is_told_to_exclude_and_their_dependencies(tmp_path):
    site = Site(tmp_path)
    address = rpm_repository(tmp_path / "mirror", [("dkms", "noarch", "")])
    rpm_repository(tmp_path / "files", [("nvidia-driver", "noarch", "Requires: dkms")])
    site.write("repos/a.repo", f"[a]\nbaseurl={address}\ngpgcheck=0\n")
    config = site.write("dnf.conf", "[main]\nexclude=kernel*\n")
    options = f'--installroot="$SITE/root" --releasever=9 --config={config}'
    options += ' --setopt=reposdir="$SITE/repos"'
    site.program("dnf", f'exec {shutil.which("dnf")} --noplugins {options} "$@"')
    site.move_kubeadm_files(), site.write("run/x")
    site.move_files_of("trainops_packages", 'get_bin_path("apt-get")', 'get_bin_path("no-apt")')
    # With no action of this name, the task goes straight to the module.
    (tmp_path / "library/trainops_packages.py").rename(tmp_path / "library/on_host.py")

    plan = {"packages": [], "apt_holds": [], "has_persistence": False, "idle_services": []}
    plan |= {"dnf_config": str(config), "dnf_excludes": ["kernel*", "nvidia-driver"]}
    hold = {"import_role": {"name": "gpu_driver", "tasks_from": "install"}}
    (file,) = tmp_path.glob("files/RPMS/noarch/*.rpm")
    install = {"on_host": {"names": ["nvidia-driver"], "files": [str(file)]}}
    site.play({"set_fact": {"gpu_plan": plan}}, hold, install)

    assert config.read_text() == "[main]\nexclude=kernel* nvidia-driver\n"
    asked = ["rpm", f"--root={tmp_path}/root", "--query", "--all", "--qf=%{NAME} "]
    assert sorted(subprocess.check_output(asked, text=True).split()) == ["dkms", "nvidia-driver"]
