"""The host's part of the action plugin of this name. The documented options are the action's."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule
from ansible.module_utils.trainops_markers import KUBELET_CONFIG

DOCUMENTATION = """
module: trainops_kubelet_config
short_description: Compare the kubelet's configuration with the inventory
description: >-
  The node's file should be the cluster's ConfigMap kubelet-config with the settings on top. A
  difference is a warning, unless apply is true. A host without the file is left alone.
options:
  settings: {type: dict, required: true, description: Keys of a KubeletConfiguration.}
  apply:
    type: bool
    default: false
    description: >-
      Rewrite a file that differs and restart the kubelet. If it does not stay up, the old file is
      restored.
  path: {type: str, default: /var/lib/kubelet/config.yaml, description: The node's file.}
"""


def cluster_config(module: Any) -> str:
    """The cluster's kubelet configuration, which every node may read. Empty without an answer."""
    if not (kubectl := module.get_bin_path("kubectl")):
        return ""
    command = [kubectl, f"--kubeconfig={KUBELET_CONFIG}", "--namespace=kube-system"]
    command += ["--request-timeout=10s", "get", "configmap", "kubelet-config"]
    status, stdout, _ = module.run_command([*command, "--output=jsonpath={.data.kubelet}"])
    return str(stdout) if status == 0 else ""


def main() -> None:
    module = AnsibleModule(argument_spec={"path": {"type": "path"}}, supports_check_mode=True)
    path = Path(module.params["path"])
    if not path.exists():
        module.exit_json(node=None)
    module.exit_json(node=path.read_text(), cluster=cluster_config(module))


if __name__ == "__main__":
    main()
