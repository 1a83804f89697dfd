"""Known states of the lab's hosts, and the cheapest way to each.

A state is made once, from its parent, and the hosts' disks are then saved. Later tests reuse the
hosts as they are, or get the saved disks back, which takes seconds where a playbook takes minutes.
"""

import json
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.lab.lab import KUBECONFIG, Lab, machine_state
from tests.lab.runs import ON_HOSTS
from trainops.lab import hosts, layout, sandbox, services

FOLDER = layout.STATE / "tests"
"""Inside the lab's own folder, so that `lab.down` removes it."""
HOME = FOLDER / "home"
"""TRAINOPS_HOME. It notes what the hosts were checked for, so it is saved with them."""
CURRENT = FOLDER / "current"
MACHINE_BEFORE = FOLDER / "machine.json"
UNUSED = FOLDER / "unused"


@dataclass(frozen=True)
class State:
    name: str
    parent: "State | None" = None
    make: Callable[[Lab], object] | None = None
    """Takes the hosts from the parent state to this one."""
    is_saved: bool = True
    """False if a reboot would change it, since restoring the disks reboots the hosts."""


def _deploy_over_ssh(lab):
    lab("deploy", *ON_HOSTS, "--job", script_job(lab, "save()", "first"))


BARE = State("bare")
CLUSTER = State("cluster", BARE, lambda lab: lab("bootstrap", "--env", "lab"))
NPU = State("npu", BARE, _deploy_over_ssh)

_failed = set()


def start_lab():
    """Replace any lab with a new one, whose registry and store hold nothing from a test."""
    if UNUSED.exists():
        return
    stop_lab()
    machine = machine_state()
    _invoke("lab.up")
    HOME.mkdir(parents=True)
    MACHINE_BEFORE.write_text(json.dumps(machine))
    UNUSED.touch()
    remember(BARE)


def stop_lab():
    _invoke("lab.down")


def use_lab():
    """Start the lab if it is down, and finish one that a failed test has left half up."""
    if not MACHINE_BEFORE.exists():
        start_lab()
    elif not (CURRENT.exists() and sandbox.first_process()):
        _invoke("lab.up")
        CURRENT.write_text("unknown")
    UNUSED.unlink(missing_ok=True)


def remember(state):
    CURRENT.write_text(state.name)


def forget():
    """Note that the hosts are in no known state, so that the next test resets them."""
    CURRENT.unlink(missing_ok=True)


def reach(lab, state):
    """Bring the hosts to `state`, and return `lab`."""
    if CURRENT.exists() and CURRENT.read_text() == state.name:
        return lab
    if state is BARE:
        _replace_hosts()
    elif (FOLDER / state.name).exists():
        _restore(lab, FOLDER / state.name)
    elif state in _failed:
        pytest.fail(f"the state {state.name} could not be made: see the first error", False)
    else:
        _failed.add(state)
        advance(lab, state)
        _failed.remove(state)
    remember(state)
    return lab


def advance(lab, state):
    """Make `state` from its parent even if it is saved, and return what `make` returned."""
    reach(lab, state.parent)
    forget()
    result = state.make(lab)
    if state.is_saved and not (FOLDER / state.name).exists():
        _save(FOLDER / state.name)
    remember(state)
    return result


def _invoke(task):
    with tempfile.TemporaryDirectory() as folder:
        Lab(Path(folder))(task)


def _replace_hosts():
    forget()
    hosts.close_connections()
    services.docker("rm", "--force", "--volumes", *layout.HOSTS)
    KUBECONFIG.unlink(missing_ok=True)
    _empty(HOME), _empty(layout.NAS)
    hosts.start()


def _disks():
    """Every folder that a state lives in, by a name that outlasts the containers."""
    folders = {"home": HOME, "nas": layout.NAS}
    for host in json.loads(services.docker("inspect", *layout.HOSTS)):
        name = host["Config"]["Hostname"]
        folders[name] = Path(host["GraphDriver"]["Data"]["UpperDir"])
        for mount in host["Mounts"]:
            if mount["Type"] == "volume":
                folders[f"{name}-{Path(mount['Destination']).name}"] = Path(mount["Source"])
    return folders


def _save(target):
    with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
        draft = Path(scratch, "draft")
        draft.mkdir()
        services.docker("pause", *layout.HOSTS)
        try:
            _copy({source: draft / name for name, source in _disks().items()})
        finally:
            services.docker("unpause", *layout.HOSTS)
        if KUBECONFIG.exists():
            shutil.copy2(KUBECONFIG, draft)
        draft.rename(target)


def _restore(lab, saved):
    forget()
    hosts.close_connections()
    services.docker("stop", "--time=0", *layout.HOSTS)
    disks = _disks()
    for folder in disks.values():
        _empty(folder)
    _copy({saved / name: target for name, target in disks.items()})
    KUBECONFIG.unlink(missing_ok=True)
    booted = datetime.now(UTC).replace(microsecond=0)
    hosts.start()
    if (saved / KUBECONFIG.name).exists():
        shutil.copy2(saved / KUBECONFIG.name, KUBECONFIG)
        wait_for(lambda: _has_cluster_started(lab, booted))


def _has_cluster_started(lab, booted):
    """etcd still says Ready from before the save, so only what is newer than the boot counts."""
    with suppress(subprocess.CalledProcessError, KeyError):
        leases, pods = (
            json.loads(lab.kubectl("get", kind, "--all-namespaces", "-ojson"))["items"]
            for kind in ("leases", "pods")
        )
        wanted = {*layout.HOSTS, "kube-controller-manager", "kube-scheduler"}
        times = [each["spec"]["renewTime"] for each in leases if each["metadata"]["name"] in wanted]
        containers = [each for pod in pods for each in pod["status"]["containerStatuses"]]
        times += [each["state"]["running"]["startedAt"] for each in containers]
        is_new = all(datetime.fromisoformat(time) >= booted for time in times)
        return is_new and all(each["ready"] for each in containers)
    return False


def _copy(targets):
    """cp keeps what overlayfs needs and shutil drops: owners, hard links and whiteouts."""
    for source, target in targets.items():
        options = ("--archive", "--reflink=auto", "--no-target-directory")
        subprocess.run(["cp", *options, source, target], check=True)


def _empty(folder):
    subprocess.run(["find", folder, "-mindepth", "1", "-delete"], check=True)
