"""Report, in check mode, the changes of tasks that cannot be checked on the host as it is."""

from typing import Any

from trainops.provision.plugin import Action, changed


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        return changed(self.args["changes"]) if self.is_check_mode else {}
