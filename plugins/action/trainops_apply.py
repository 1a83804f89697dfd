"""Apply add-ons with kubectl, from the control machine."""

from typing import Any

from trainops.provision.addons import ensure_addons
from trainops.provision.plugin import Action, changed


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        changes = ensure_addons(self.cluster, self.args["what"], self.is_check_mode)
        return changed(changes)
