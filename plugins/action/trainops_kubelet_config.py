"""Warn of a kubelet configuration that differs from the inventory, or bring it into line."""

from typing import Any

from trainops.errors import Finding
from trainops.provision import kubelet
from trainops.provision.diffs import as_diff
from trainops.provision.plugin import Action, changed, warned

REMEDY = (
    "Set kubernetes_manage_kubelet_config: true to rewrite the file and restart the kubelet, or "
    "put the node's values in kubernetes_kubelet_config."
)


class ActionModule(Action):
    def act(self) -> dict[str, Any]:
        path = self.args["path"]
        where = f"{self._variables['inventory_hostname']}: {path}"
        with self.unlogged():
            found = self.module("trainops_kubelet_config", path=path)
        if found["node"] is None:
            return {}
        text, drift = kubelet.compare(where, found["node"], found["cluster"], self.args["settings"])
        if not drift:
            return {}
        secrets = self.cluster.environment.secrets
        if self.args["apply"]:
            daemon = {"service": "kubelet", "path": path, "mode": "0644", "watch_seconds": 5}
            self.module("trainops_daemon", content=text, **daemon)
            return changed(["restart kubelet"], as_diff(path, drift, secrets))
        # kubeadm leaves most settings that are false, zero or empty out of the file.
        drift = [one for one in drift if one.old is not None or one.new]
        problems = ["{} is {}, not {}".format(d.name, *d.shown(secrets)) for d in drift]
        return warned([Finding(where, "; ".join(problems), REMEDY, "warning")]) if drift else {}
