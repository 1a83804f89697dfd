"""Apply the device plugin's manifest, from the control machine."""

from typing import Any

from trainops.provision.addons import ensure_manifests
from trainops.provision.npu.settings import settings_of
from trainops.provision.plugin import Action, changed


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        named = (settings_of(self.cluster, host).npu_device_plugin for host in self.args["hosts"])
        files = [file for file in dict.fromkeys(named) if file]
        changes = ensure_manifests(self.cluster, files, self.is_check_mode) if files else []
        return changed(changes)
