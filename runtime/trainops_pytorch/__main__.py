"""python -m trainops_pytorch SETTINGS SCRIPT [ARGUMENT]...

Sets what only a rank's own host can know, and then becomes the script. SETTINGS is a JSON object:
`defaults` are variables, `peer` is a host other than the master's, and `saves_to` is job.yml's.
"""

import contextlib
import importlib.util
import json
import os
import re
import sys
import time
from typing import Dict, List

from trainops_supervisor import network

RESOLVE_SECONDS = 600
LIGHTNING_LOGS = "lightning_logs/"
OTHER_LAUNCHERS = re.compile(r"OMPI_|PMIX?_|TORCHELASTIC_USE_AGENT_STORE$")
"""DeepSpeed and accelerate would take mpirun's variables for the rank's."""


def interfaces(hosts: List[str]) -> Dict[str, str]:
    """Gloo would listen where the host's name leads, and NCCL and HCCL on their first choice."""
    deadline, name = time.monotonic() + RESOLVE_SECONDS, None
    # On Debian, the master's own name is a loopback address there.
    addresses = (network.address_of(host, deadline) for host in hosts if host and ":" not in host)
    with contextlib.suppress(OSError):
        target = next((each for each in addresses if not each.startswith("127.")), "127.0.0.1")
        name = network.interface_of(network.source_address(target))
    if name is None or ":" in hosts[0]:  # IPv6 is left to the libraries.
        return {}
    exactly = "=" + name
    return {
        "GLOO_SOCKET_IFNAME": name,
        "NCCL_SOCKET_IFNAME": exactly,
        "HCCL_SOCKET_IFNAME": exactly,
    }


def link_to_output(path: str) -> None:
    """Have what the script saves under this relative path land in the output folder."""
    target, link = os.path.join(os.environ["TRAINOPS_OUTPUT_DIR"], path), path.rstrip("/")
    try:
        os.makedirs(os.path.dirname(target), exist_ok=True)
        os.makedirs(os.path.dirname(link) or ".", exist_ok=True)
        with contextlib.suppress(FileExistsError):  # Another rank was first.
            os.symlink(os.path.relpath(target, os.path.dirname(link) or "."), link)
    except OSError as error:
        print("trainops: {} cannot be kept as output: {}".format(path, error), file=sys.stderr)


def main(settings: str, script: List[str]) -> None:
    given = json.loads(settings)
    env = {name: text for name, text in os.environ.items() if not OTHER_LAUNCHERS.match(name)}
    env = {**given["defaults"], **interfaces([env["MASTER_ADDR"], given["peer"]]), **env}
    env["ROLE_RANK"] = env["RANK"]
    env["TORCHELASTIC_RESTART_COUNT"] = str(int(env["TRAINOPS_ATTEMPT"]) - 1)
    hook = os.path.join(os.path.dirname(os.path.abspath(__file__)), "hook")
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [hook, env.get("PYTHONPATH")]))
    has_lightning = any(map(importlib.util.find_spec, ["lightning", "pytorch_lightning"]))
    for path in given["saves_to"] + ([LIGHTNING_LOGS] if has_lightning else []):
        link_to_output(path)
    os.execve(sys.executable, [sys.executable, *script], env)


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2:])
