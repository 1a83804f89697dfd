"""Whether the job's Python finds CANN."""

import json
from collections.abc import Sequence

from trainops.ascend.host import NpuHost, is_inference
from trainops.ascend.output import last_line
from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, listing
from trainops.remote.npu import PREPARE
from trainops.remote.ssh import Ssh

TRAINING_MODULES = ("te", "tbe", "acl", "hccl")
INFERENCE_MODULES = ("acl",)

# set_env.sh is sourced from inside the job's Python, as that may be in a container.
SOURCE_AND_RUN = """\
import os, sys
source = (
    'probe=("$0" -c "$1" "$2") scripts=("${@:3}"); set --; '
    'for script in "${scripts[@]}"; do . "$script" >&2; done; exec "${probe[@]}"'
)
os.execvp("bash", ["bash", "-c", source, sys.executable] + sys.argv[1:])
"""
FIND_MODULES = """\
import importlib.util, json, sys
found = {name: importlib.util.find_spec(name) for name in sys.argv[1].split()}
print("\\n" + json.dumps([name for name in found if not (found[name] and found[name].origin)]))
"""


def check_cann(
    environment: Environment, host: NpuHost, python: Sequence[str], *, sudo: bool = False
) -> list[Finding]:
    """Check that the Python finds CANN's modules. They are not imported, which is slow."""
    modules = INFERENCE_MODULES if is_inference(host.chip) else TRAINING_MODULES
    words = (*python, "-c", SOURCE_AND_RUN, FIND_MODULES, " ".join(modules), *host.env_scripts)
    try:
        done = Ssh.to(environment, host.name).attempt(*words, sudo=sudo)
        missing = json.loads(last_line(done.stdout.decode(errors="replace")))
    except InputError as error:
        return list(error.findings)
    except OSError as error:
        return [_no_python(host, f"{python[0]}: {error.strerror}")]
    except ValueError:
        return [_no_python(host, last_line(done.stderr.decode(errors="replace")))]
    if not missing:
        return []
    problem = f"the job's Python cannot import CANN's {listing(missing)}"
    if not host.env_scripts:
        return [Finding(host.name, f"{problem}, and the host has no set_env.sh", PREPARE)]
    remedy = (
        "Install CANN with --install-for-all, as playbooks/npu.yml does. A container needs CANN "
        "at the same path, in its image or mounted."
    )
    return [Finding(host.name, f"{problem} after {listing(host.env_scripts)}", remedy)]


def _no_python(host: NpuHost, cause: str) -> Finding:
    remedy = "Check that it, or its image, is on that host, and that bash is there too."
    return Finding(host.name, f"the job's Python did not start: {cause}", remedy)
