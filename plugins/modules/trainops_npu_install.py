"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

import json
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.trainops_npu import NOTES, boot_id, npu_lock, run

DOCUMENTATION = """
module: trainops_npu_install
short_description: Run the Ascend installers that a host lacks
description: >-
  Records how each installer ended, so that a later run knows that a reboot is still needed. Updates
  the fact trainops_npu_plan.
options:
  part:
    type: str
    choices: [hardware, software]
    required: true
    description: hardware is the driver and firmware. software is CANN and the Docker runtime.
  this: {type: dict, description: Used in place of the fact trainops_host.}
"""


def main() -> None:
    text = {"type": "str", "required": True}
    arguments = dict.fromkeys(("kind", "path", "sha256", "stdin", "restart"), text)
    module = AnsibleModule({**arguments, "flags": {"type": "list", "elements": "str"}})
    params = module.params
    file = Path(params["path"])
    if module.sha256(str(file)) != params["sha256"]:
        module.fail_json(msg=f"{file.name} arrived damaged", remedy="Run the playbook again.")
    with npu_lock():
        # With no input of its own, a question would wait for ever.
        options = {"data": params["stdin"] or "\n", "cwd": str(file.parent), "umask": 0o022}
        done = run(module, "bash", str(file), *params["flags"], **options)
        if done["status"] == 0 and params["restart"]:
            run(module, "systemctl", "daemon-reload")
            restart = run(module, "systemctl", "restart", params["restart"])
            done = restart if restart["status"] else done
        output = (done["stdout"] + done["stderr"])[-8000:]
        note = {"file": file.name, "status": done["status"], "output": output, "boot": boot_id()}
        NOTES.mkdir(parents=True, exist_ok=True)
        draft = NOTES / "draft"
        draft.write_text(json.dumps(note))
        draft.replace(NOTES / f"{params['kind']}.json")
    file.unlink()
    module.exit_json(changed=True, note=note)


if __name__ == "__main__":
    main()
