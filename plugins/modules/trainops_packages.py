from __future__ import annotations

import fcntl
import tarfile
import tempfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: trainops_packages
short_description: Install system packages with apt or dnf
description: >-
  Always reports a change, so pass only what is missing. Ansible's apt and dnf cannot be limited to
  one repository, and need bindings that a bare host lacks.
options:
  names:
    type: list
    elements: str
    required: true
    description: The packages.
  archive:
    type: path
    description: >-
      A bundle's repository, as a tar file on the host, which is then deleted. Without it, the
      host's own mirrors are used.
"""

ARGUMENTS = {
    "names": {"type": "list", "elements": "str", "required": True},
    "archive": {"type": "path"},
}


def with_apt(names: list[str], repository: Path | None) -> list[list[str]]:
    apt = ["apt-get", "--yes", "-oDPkg::Lock::Timeout=600", "-oDpkg::Options::=--force-confold"]
    if repository:
        (repository / "lists/partial").mkdir(parents=True)
        (repository / "sources.list").write_text(f"deb [trusted=yes] file:{repository} ./\n")
        apt += [f"-oDir::Etc::SourceList={repository}/sources.list", "-oDir::Etc::SourceParts=-"]
        apt += [f"-oDir::State::Lists={repository}/lists"]
    install = [*apt, "install", "--no-install-recommends", "--no-remove", "--", *names]
    # The first completes an installation that was interrupted.
    return [["dpkg", "--configure", "--pending"], [*apt, "update"], install]


def with_dnf(dnf: str, names: list[str], repository: Path | None) -> list[list[str]]:
    options = ["--assumeyes"]
    if repository:
        definition = f"[trainops]\nname=trainops\nbaseurl=file://{repository}\ngpgcheck=0\n"
        (repository / "trainops.repo").write_text(
            definition + "metadata_expire=0\nmodule_hotfixes=1\n"
        )
        options += [f"--setopt=reposdir={repository}"]
    return [[dnf, *options, "install", *names]]


def install(module: Any, repository: Path | None) -> None:
    names = module.params["names"]
    if module.get_bin_path("apt-get"):
        commands = with_apt(names, repository)
    else:
        commands = with_dnf(module.get_bin_path("dnf") or "yum", names, repository)
    for command in commands:
        status, stdout, stderr = module.run_command(
            command, environ_update={"DEBIAN_FRONTEND": "noninteractive"}
        )
        if status != 0 and command is commands[-1]:
            detail = " ".join((stderr or stdout).strip().splitlines()[-4:])
            module.fail_json(
                msg=f"cannot install {', '.join(names)}: {detail}", stdout=stdout[-3000:]
            )


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    archive = module.params["archive"]
    if not module.check_mode:
        # An installation that a killed playbook started may still be running.
        with Path("/run/trainops-packages.lock").open("w") as lock:
            with tempfile.TemporaryDirectory(dir="/var/tmp") as folder:
                if archive:
                    with tarfile.open(archive) as tar:
                        tar.extractall(folder)
                    Path(archive).unlink()
                    Path(folder).chmod(0o755)
                fcntl.flock(lock, fcntl.LOCK_EX)
                install(module, Path(folder) if archive else None)
    names = " ".join(module.params["names"])
    module.exit_json(changed=True, diff={"prepared": f"install {names}\n"})


if __name__ == "__main__":
    main()
