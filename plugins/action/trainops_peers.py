"""Without `identities`, ask a host for its public keys. With them, give it its peers."""

from typing import Any

from trainops.provision import peers
from trainops.provision.plugin import Action


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        if self.args["identities"] is None:
            return self.module("trainops_peers", create=self.args["create"])
        return self.module("trainops_peers", **peers.files(self.cluster, self.args["identities"]))
