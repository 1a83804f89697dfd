"""Gather a host's state, and set the fact `trainops_host`."""

from typing import Any

from trainops.provision import site
from trainops.provision.plugin import Action, fact
from trainops.provision.registry import trust_files


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        host = self.args["host"]
        state = self.module(
            "trainops_state",
            address=self.cluster.address_of(host),
            is_node=host in self.cluster.nodes,
            files=list(trust_files(self.cluster, for_containerd=True)),
        )
        return fact("trainops_host", site.host_variables(self.cluster, host, state))
