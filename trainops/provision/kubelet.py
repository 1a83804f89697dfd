"""Compare a node's kubelet configuration with the cluster's and the inventory's."""

import re
from typing import Any

import yaml

from trainops.errors import StageError
from trainops.provision.diffs import Difference, differences
from trainops.provision.merging import merge

# kubeadm works these out for each node.
PER_NODE = ("resolvConf", "containerRuntimeEndpoint")
UNITS = {"ms": 0.001, "h": 3600, "m": 60, "s": 1}
DURATION_PART = rf"(\d+(?:\.\d+)?)({'|'.join(UNITS)})"


def compare(
    where: str, node_text: str, cluster_text: str, settings: dict[str, Any]
) -> tuple[str, list[Difference]]:
    """Return the file that the node should have, and how its present one differs.

    The base is the cluster's configuration, from which kubeadm wrote the node's file. If the
    cluster could not be asked, only the inventory's `settings` are compared.
    """
    try:
        node = yaml.safe_load(node_text)
    except yaml.YAMLError:
        node = None
    if not isinstance(node, dict):
        raise StageError.at(where, "is not a YAML mapping", "Fix the file. It was not changed.")
    shared = yaml.safe_load(cluster_text) or node
    base = {key: value for key, value in shared.items() if key not in PER_NODE}
    wanted = merge(base | {key: node[key] for key in PER_NODE if key in node}, settings)
    found = [d for d in differences(node, wanted) if _seconds(d.old) != _seconds(d.new)]
    return yaml.safe_dump(wanted), found


def _seconds(value: Any) -> Any:
    """A duration in seconds, since kubeadm writes 5m as 5m0s. Any other value is unchanged."""
    if isinstance(value, str) and re.fullmatch(f"(?:{DURATION_PART})+", value):
        return sum(float(count) * UNITS[unit] for count, unit in re.findall(DURATION_PART, value))
    return value
