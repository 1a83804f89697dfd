"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

import fcntl
import re
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.trainops_markers import PACKAGES_LOCK

DOCUMENTATION = """
module: trainops_packages
short_description: Install system packages with apt or dnf
description: >-
  Always reports a change, so pass only what is missing. It removes no package. Ansible's apt and
  dnf cannot be limited to one repository, and need bindings that a bare host lacks.
options:
  names:
    type: list
    elements: str
    required: true
    description: The packages.
  versions:
    type: dict
    default: {}
    description: The version of some of them, without the packager's revision. apt then holds them.
  src:
    type: path
    description: >-
      A bundle's repository, as a tar file on the control machine. Without it or archive, the
      host's own mirrors are used.
  archive:
    type: path
    description: The same as a file on the host, which is then deleted.
"""


class Manager:
    """A package manager, set to install from `repository` or else from the host's mirrors."""

    separator: str
    """What stands between a package's name and its version."""

    def __init__(self, module: Any, scratch: Path, repository: Path | None) -> None:
        self.module, self.scratch, self.repository = module, scratch, repository
        names, versions = module.params["names"], module.params["versions"]
        self.pinned = {name: versions[name] for name in names if name in versions}
        self.files = module.params["files"]
        self.wanted = self.files or [self.spelt(name) for name in names]

    def spelt(self, name: str) -> str:
        return f"{name}{self.separator}{self.pinned[name]}-*" if name in self.pinned else name

    def run(self, *command: str) -> tuple[int, str]:
        variables = {"DEBIAN_FRONTEND": "noninteractive", "LC_ALL": "C"}
        status, stdout, stderr = self.module.run_command(list(command), environ_update=variables)
        return status, stdout + stderr

    def install(self) -> tuple[int, str]:
        raise NotImplementedError

    def rehearse(self) -> str | None:
        """Return what the installation would say, if it would fail."""
        raise NotImplementedError

    def conflicts(self, said: str) -> list[tuple[str, str]]:
        """Explain a failure, as pairs of a problem and its remedy."""
        source = "the bundle has" if self.repository else "its mirrors have"
        lacking = r"(?:locate package|Package '|' for '|No match for argument:) ?([^\s']+)"
        unknown = set(re.findall(lacking, said))
        names = [n for n in self.module.params["names"] if {n, self.spelt(n)} & unknown]
        removed = re.search(r"(?s)will be REMOVED:\n(.*?)\n\S", said)
        if names:
            listed = ", ".join(f"{name} {self.pinned.get(name, '')}".strip() for name in names)
            remedy = "Give the host a repository that has it, or make a bundle: `invoke bundle`."
            if self.pinned.keys() & set(names):
                remedy += " Kubernetes has a repository for each minor version."
            return [(f"{source} no {listed}", remedy)]
        wanted, replaced = ", ".join(self.module.params["names"]), self.module.params["replaces"]
        if removed and (others := [n for n in removed[1].split() if n not in replaced]):
            problem = f"installing {wanted} would remove {', '.join(others)}"
            remedy = (
                "trainops removes no package. Remove that yourself, or install the host's own kind "
                "of what it conflicts with. docker_enabled and base_manage_clock turn those off."
            )
            return [(problem, remedy)]
        starts = "E:|dpkg: error|Error:| Problem|  - "
        causes = re.findall(rf"(?m)^(?:{starts}).*$|^.*(?:Depends|Breaks):.*$", said)
        detail = " ".join(" ".join(causes[:6] or said.splitlines()[-4:]).split())
        remedy = "Fix that on the host. If it is newer than the bundle, make the bundle again."
        return [(f"cannot install {wanted}: {detail}", remedy)]


class Apt(Manager):
    separator = "="

    def apt(self, *words: str) -> tuple[int, str]:
        options = ["-oDPkg::Lock::Timeout=600", "-oDpkg::Options::=--force-confold"]
        if self.repository:
            sources = self.scratch / "sources.list"
            sources.write_text(f"deb [trusted=yes] file:{self.repository} ./\n")
            options += [f"-oDir::Etc::SourceList={sources}", "-oDir::Etc::SourceParts=-"]
        if self.repository or self.module.params["rehearse"]:
            (self.scratch / "lists/partial").mkdir(parents=True, exist_ok=True)
            options += [f"-oDir::State::Lists={self.scratch}/lists", f"-oDir::Cache={self.scratch}"]
        return self.run("apt-get", "--yes", "--no-install-recommends", *options, *words)

    def install(self) -> tuple[int, str]:
        self.run("dpkg", "--configure", "--pending")  # Completes one that was interrupted.
        self.apt("update")
        if self.files:
            return self.install_files()
        status, said = self.apt("install", "--no-remove", "--", *self.wanted)
        if status == 0 and self.pinned:
            return self.run("apt-mark", "hold", *self.pinned)
        return status, said

    def install_files(self) -> tuple[int, str]:
        """Install exactly these versions, and remove nothing but what they replace."""
        replaced = self.module.params["replaces"]
        words = ["--allow-downgrades", "--allow-change-held-packages", "--", *self.files]
        words += [f"{name}-" for name in replaced]
        status, said = self.apt("install", "--simulate", *words)
        if status or set(re.findall(r"(?m)^Remv ([^\s:]+)", said)) - set(replaced):
            return 1, said
        return self.apt("install", *words)

    def rehearse(self) -> str | None:
        self.apt("update")
        status, said = self.apt("install", "--simulate", "--no-remove", "--", *self.wanted)
        return said if status else None


class Dnf(Manager):
    separator = "-"

    def dnf(self, answer: str) -> tuple[int, str]:
        options = [answer]
        if self.repository:
            definition = f"[trainops]\nname=trainops\nbaseurl=file://{self.repository}\n"
            definition += "gpgcheck=0\nmetadata_expire=0\nmodule_hotfixes=1\n"
            (self.scratch / "trainops.repo").write_text(definition)
            options.append(f"--setopt=reposdir={self.scratch}")
        # Kubernetes' instructions exclude its packages against upgrades, as gpu.yml does its own.
        if self.pinned or self.files:
            options.append("--disableexcludes=all")
        return self.run(self.module.get_bin_path("dnf") or "yum", *options, "install", *self.wanted)

    def install(self) -> tuple[int, str]:
        return self.dnf("--assumeyes")

    def rehearse(self) -> str | None:
        status, said = self.dnf("--assumeno")
        return said if status and "Transaction Summary" not in said else None


def work(module: Any, scratch: Path) -> list[tuple[str, str]]:
    """Install or rehearse, and return the conflicts."""
    scratch.chmod(0o755)
    repository = None
    if archive := module.params["archive"]:
        repository = scratch / "repository"
        with tarfile.open(archive) as tar:
            tar.extractall(repository)
        repository.chmod(0o755)
        Path(archive).unlink()
    manager = (Apt if module.get_bin_path("apt-get") else Dnf)(module, scratch, repository)
    # An installation that a killed playbook started may still be running.
    with PACKAGES_LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if module.params["rehearse"]:
            said = manager.rehearse()
            return manager.conflicts(said) if said else []
        status, said = manager.install()
        return manager.conflicts(said) if status else []


def main() -> None:
    arguments = {
        "names": {"type": "list", "elements": "str", "required": True},
        "versions": {"type": "dict", "default": {}},
        "files": {"type": "list", "elements": "path", "default": []},
        "replaces": {"type": "list", "elements": "str", "default": []},
        "archive": {"type": "path"},
        "rehearse": {"type": "bool", "default": False},
    }
    module = AnsibleModule(argument_spec=arguments, supports_check_mode=True)
    conflicts = []
    if module.params["rehearse"] or not module.check_mode:
        with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
            conflicts = work(module, Path(scratch))
    if module.params["rehearse"]:
        module.exit_json(changed=False, conflicts=conflicts)
    for problem, remedy in conflicts:
        module.fail_json(msg=problem, remedy=remedy)
    versions = module.params["versions"]
    names = (f"{n}={versions[n]}" if n in versions else n for n in module.params["names"])
    module.exit_json(changed=True, diff={"prepared": f"install {' '.join(names)}\n"})


if __name__ == "__main__":
    main()
