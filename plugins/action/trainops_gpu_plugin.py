"""Apply the RuntimeClass and the device plugin, from the control machine."""

from typing import Any

from trainops.provision.gpu import device_plugin, supplies
from trainops.provision.platforms import Platform
from trainops.provision.plugin import Action, changed, warned


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        platforms = {it["host"]: Platform(**it["platform"]) for it in self.args["hosts"]}
        images = supplies.plugin_images(self.cluster, platforms)
        changes, warnings = device_plugin.ensure(self.cluster, images, self.is_check_mode)
        return changed(changes) | warned(warnings)
