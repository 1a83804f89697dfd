"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

import csv
import json
import os
import re
import shutil
import zipfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: trainops_common_io
short_description: Install common_io for one Python
description: >-
  Needs neither pip nor root. The wheel and the packages that the Python lacks go into one folder,
  which a .pth file puts on the path, so none of the host's packages is overwritten.
options:
  host: {type: str, required: true, description: The host's name in the inventory.}
  interpreter: {type: str, required: true, description: A name on the PATH or a path.}
"""

FOLDER = "trainops-common-io"
RECEIPT = "installed.json"

# Runs on Python 2.7 too.
DESCRIBE = """
import json, os, platform, site, sys, sysconfig
flags = getattr(sys, "abiflags", "mu" if sys.maxunicode > 0xFFFF else "m")
own = sysconfig.get_paths()["purelib"]
is_environment = (
    sys.prefix != getattr(sys, "real_prefix", getattr(sys, "base_prefix", sys.prefix))
    or os.path.isdir(os.path.join(sys.prefix, "conda-meta"))
)
sites = [own] if is_environment and os.access(own, os.W_OK) else []
print(json.dumps({
    "version": "%d.%d" % sys.version_info[:2],
    "abi": "cp%d%d" % sys.version_info[:2] + flags,
    "machine": platform.machine(),
    "sites": sites + ([site.USER_SITE] if site.ENABLE_USER_SITE else []),
    "path": [folder for folder in sys.path if folder],
}))
"""
# The first argument is a folder to try in place of the installed one.
PROVE = f"""
import sys
if sys.argv[1]:
    sys.path[:] = [sys.argv[1]] + [p for p in sys.path if not p.endswith("{FOLDER}")]
for name in sys.argv[2:]:
    __import__(name)
origin = sys.modules["common_io"].__file__
if "/{FOLDER}" not in origin:
    sys.exit("another common_io comes first: " + origin)
"""


def distribution(metadata: str) -> tuple[str, str] | None:
    """The name and version in a name like PyYAML-6.0.dist-info."""
    match = re.fullmatch(r"([^-]+)(?:-([^-]+).*)?\.(?:dist-info|egg-info|egg)", metadata)
    return (re.sub(r"[_.]+", "-", match[1]).lower(), match[2] or "") if match else None


def unpack(archive: str, folder: Path, but: dict[str, str]) -> list[str]:
    """Returns the names of the distributions that it unpacked."""
    unpacked, left_out = [], set()
    with zipfile.ZipFile(archive) as source:
        for top in {name.partition("/")[0] for name in source.namelist()}:
            found = distribution(top)
            if found and found[0] in but:
                record = source.read(f"{top}/RECORD").decode().splitlines()
                left_out |= {row[0] for row in csv.reader(record) if row}
            elif found:
                unpacked.append(found[0])
        for member in source.infolist():
            if member.filename not in left_out:
                member.filename = re.sub(r"^[^/]+\.data/(pure|plat)lib/(?=.)", "", member.filename)
                path = Path(source.extract(member, folder))
                if member.external_attr >> 16 & 0o100:
                    path.chmod(0o755)
    return unpacked


class Interpreter:
    def __init__(self, module: Any) -> None:
        self.module = module
        self.name = module.params["interpreter"]
        self.program = shutil.which(self.name)
        if not self.program:
            self.fail("was not found", "Install it, or give its path in common_io_interpreters.")
        status, stdout, complaint = self.run(DESCRIBE)
        if status != 0:
            self.fail(f"does not run as Python: {complaint}", "Correct common_io_interpreters.")
        self.facts = json.loads(stdout.splitlines()[-1])
        if not self.facts["sites"]:
            remedy = "Name an environment that the SSH user owns in common_io_interpreters."
            self.fail("loads packages from no folder that this user can write", remedy)
        self.folder = Path(self.facts["sites"][0], FOLDER)

    def run(self, script: str, *arguments: str) -> tuple[int, str, str]:
        status, stdout, stderr = self.module.run_command(
            [self.program, "-c", script, *arguments], cwd="/", expand_user_and_vars=False
        )
        return status, stdout, stderr.strip().split("\n")[-1]

    def fail(self, problem: str, remedy: str) -> None:
        self.module.fail_json(msg=f"{self.name} {problem}", remedy=remedy)

    def own_packages(self) -> dict[str, str]:
        folders = [Path(p) for p in self.facts["path"] if Path(p).name != FOLDER]
        readable = [p for p in folders if os.access(p, os.R_OK) and p.is_dir()]
        names = [entry.name for folder in reversed(readable) for entry in folder.iterdir()]
        return dict(filter(None, map(distribution, names)))

    def describe(self) -> dict[str, Any]:
        receipt = self.folder / RECEIPT
        return {
            **{key: self.facts[key] for key in ("version", "abi", "machine")},
            "packages": self.own_packages(),
            "installed": json.loads(receipt.read_text()) if receipt.exists() else {},
            "imports": receipt.exists() and not self.import_failure(),
        }

    def import_failure(self, draft: Path | None = None) -> str:
        status, _, complaint = self.run(PROVE, str(draft or ""), *self.module.params["proof"])
        return complaint or f"it ended with status {status}" if status else ""

    def install(self, wheel: str, packages: str, sha256: str) -> None:
        draft = self.folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        try:
            brought = unpack(packages, draft, but=self.own_packages())
            unpack(wheel, draft, but={})
            if failure := self.import_failure(draft):
                problem = f"cannot import {Path(wheel).name}: {failure}"
                self.fail(problem, "Nothing was changed. Add what it lacks, or use another wheel.")
            receipt = {"wheel": Path(wheel).name, "sha256": sha256, "packages": sorted(brought)}
            (draft / RECEIPT).write_text(json.dumps(receipt))
            shutil.rmtree(self.folder, ignore_errors=True)
            draft.rename(self.folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self.folder.with_suffix(".pth").write_text(f"{FOLDER}\n")
        if failure := self.import_failure():
            self.fail(f"cannot import common_io: {failure}", "Remove what is in its way.")


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "interpreter": {"type": "path", "required": True},
            "proof": {"type": "list", "elements": "str", "required": True},
            "wheel": {"type": "path"},
            "packages": {"type": "path"},
            "sha256": {"type": "str"},
        },
        required_together=[("wheel", "packages", "sha256")],
        supports_check_mode=True,
    )
    interpreter, params = Interpreter(module), module.params
    if not params["wheel"]:
        module.exit_json(**interpreter.describe())
    try:
        if not module.check_mode:
            interpreter.install(params["wheel"], params["packages"], params["sha256"])
    except OSError as error:
        interpreter.fail(f"cannot take common_io: {error}", "Check that folder's owner and space.")
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
