"""Check the packages' checksums and the device plugin's image, once for all hosts."""

from typing import Any

from trainops.provision.gpu import supplies
from trainops.provision.platforms import Platform
from trainops.provision.plugin import Action


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        platforms = {it["host"]: Platform(**it["platform"]) for it in self.args["hosts"]}
        supplies.refuse_mistakes(self.cluster, platforms)
        return {}
