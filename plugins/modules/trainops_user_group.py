"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

import grp
import os
import pwd

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: trainops_user_group
short_description: Add a user to a group
description: >-
  Closes the shared SSH connections, so that the next command has the group's rights. Unlike
  ansible.builtin.user, it accepts a directory's users, and in check mode a group that does not
  exist yet. Its old name, trainops_membership, still works.
options:
  host: {type: str, required: true, description: The host's name in the inventory.}
  user: {type: str, required: true, description: The user's name.}
  group: {type: str, required: true, description: The group's name.}
"""


def is_member(user: str, group: str) -> bool:
    try:
        return grp.getgrnam(group).gr_gid in os.getgrouplist(user, pwd.getpwnam(user).pw_gid)
    except KeyError:
        return False


def main() -> None:
    text = {"type": "str", "required": True}
    module = AnsibleModule(argument_spec={"user": text, "group": text}, supports_check_mode=True)
    user, group = module.params["user"], module.params["group"]
    if user == "root" or is_member(user, group):
        module.exit_json(changed=False)
    if not module.check_mode:
        status, _, stderr = module.run_command(["gpasswd", "--add", user, group])
        if status != 0:
            module.fail_json(
                msg=f"cannot add {user} to the group {group}: {stderr.strip()}",
                remedy="Create that group, or add the user to it wherever your groups are kept.",
            )
    module.exit_json(changed=True)


if __name__ == "__main__":
    main()
