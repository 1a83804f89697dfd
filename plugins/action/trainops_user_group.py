"""Add the SSH user to a group, in such a way that the very next command has its rights."""

from typing import Any

from trainops.provision import access
from trainops.provision.plugin import Action, changed


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        user, group = self.args["user"], self.args["group"]
        if not self.module("trainops_user_group", user=user, group=group)["changed"]:
            return {}
        if not self.is_check_mode:
            # sshd gives every session of a shared connection the groups of its first login.
            self._connection.reset()
            access.stop_sharing(self.cluster, self.args["host"])
        return changed([f"add {user} to the group {group}"])
