"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.trainops_npu import hccn_tool, npu_lock

DOCUMENTATION = """
module: trainops_npu_ports
short_description: Give a host's cards their addresses
description: >-
  Calls hccn_tool as npu_subnets and npu_gateways require, and stops at the first call that fails.
  Updates the fact trainops_npu_plan.
options:
  this: {type: dict, description: Used in place of the fact trainops_host.}
"""


def main() -> None:
    calls = {"type": "list", "elements": "list", "required": True}
    module = AnsibleModule(argument_spec={"calls": calls})
    with npu_lock():
        for words in module.params["calls"]:
            done = hccn_tool(module, *words)
            if done["status"] != 0:
                detail = " ".join((done["stdout"] + done["stderr"]).split())
                module.fail_json(
                    msg=f"hccn_tool {' '.join(words)} failed: {detail}",
                    remedy="Check npu_subnets and that card, then run the playbook again.",
                )
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
