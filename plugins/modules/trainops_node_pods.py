from __future__ import annotations

import json
import time
from typing import Any

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: trainops_node_pods
short_description: List a node's system containers, or wait for their replacements
description: >-
  Runs on a control-plane node. It compares container ids, because after a quick reboot the API
  server still shows the old containers as ready.
options:
  node:
    type: str
    required: true
    description: The node's name.
  ended:
    type: dict
    description: The `ready` of an earlier call. With it, wait up to 10 minutes.
"""

ARGUMENTS = {
    "node": {"type": "str", "required": True},
    "ended": {"type": "dict"},
}

TIMEOUT_SECONDS = 600


def containers(module: Any) -> dict[str, str | None] | None:
    """Return the ready containers' ids, by pod and name. None if the API server is down."""
    command = ["kubectl", "--kubeconfig=/etc/kubernetes/admin.conf", "--namespace=kube-system"]
    command += ["get", "pods", f"--field-selector=spec.nodeName={module.params['node']}"]
    status, stdout, _ = module.run_command([*command, "--request-timeout=10s", "--output=json"])
    if status != 0:
        return None
    return {
        f"{pod['metadata']['name']}/{one['name']}": one["containerID"] if one["ready"] else None
        for pod in json.loads(stdout)["items"]
        for one in pod["status"].get("containerStatuses", [])
    }


def main() -> None:
    module = AnsibleModule(argument_spec=ARGUMENTS, supports_check_mode=True)
    ended = module.params["ended"]
    if ended is None:
        module.exit_json(ready={k: v for k, v in (containers(module) or {}).items() if v})
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while True:
        now = containers(module)
        # A pod that is no longer listed has moved to another node.
        late = [k for k, old in ended.items() if now is None or now.get(k, "") in (None, old)]
        if not late:
            module.exit_json()
        if time.monotonic() > deadline:
            module.fail_json(
                msg=f"not back since the reboot: {', '.join(late)}",
                remedy="See `journalctl --unit kubelet` there before another node is rebooted.",
            )
        time.sleep(2)


if __name__ == "__main__":
    main()
