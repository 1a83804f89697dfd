"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

import re
import shutil
import zipfile
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.trainops_npu import PYTHON_PACKAGES

DOCUMENTATION = """
module: trainops_npu_python
short_description: Install CANN's Python packages and the TensorFlow adapter
description: >-
  They go into one folder, which a .pth file puts last on the path of npu_python, so none of the
  host's packages is replaced.
options:
  this: {type: dict, description: Used in place of the fact trainops_host.}
"""

ASK = "import sys, sysconfig; print('%d.%d' % sys.version_info[:2], sysconfig.get_path('purelib'))"


def unpack(archive: str, folder: Path) -> None:
    with zipfile.ZipFile(archive) as source:
        for member in source.infolist():
            member.filename = re.sub(r"^[^/]+\.data/(pure|plat)lib/(?=.)", "", member.filename)
            source.extract(member, folder)


def main() -> None:
    text = {"type": "str", "required": True}
    archives = {"type": "list", "elements": "path", "required": True}
    module = AnsibleModule({"python": text, "version": text, "receipt": text, "archives": archives})
    python, wanted = module.params["python"], module.params["version"]
    program = module.get_bin_path(python, opt_dirs=["/usr/local/bin"])
    found = module.run_command([program, "-c", ASK], check_rc=True)[1] if program else "missing ."
    version, site = found.strip().split(" ", 1)
    if version != wanted:
        module.fail_json(
            msg=f"npu_python_version is {wanted}, and {python} is {version}",
            remedy="Install that Python, and give its path in npu_python.",
        )
    draft = PYTHON_PACKAGES.with_suffix(".draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    for archive in module.params["archives"]:
        unpack(archive, draft)
    (draft / "receipt").write_text(module.params["receipt"])
    Path(site).mkdir(parents=True, exist_ok=True)
    link = Path(site, "trainops-npu.pth")
    link.write_text(f"{PYTHON_PACKAGES}\n")
    for path in (link, draft, *draft.rglob("*")):
        path.chmod(0o755 if path.is_dir() else 0o644)
    shutil.rmtree(PYTHON_PACKAGES, ignore_errors=True)
    draft.rename(PYTHON_PACKAGES)
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
