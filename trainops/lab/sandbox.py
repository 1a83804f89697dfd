"""The namespaces that hold the whole lab: its processes, its mounts and its network.

Ending their first process ends all the rest, and the kernel then removes the mounts and the link.
The network has no route but the lab's own subnet, so nothing in it can get out.
"""

import json
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from ipaddress import ip_network
from pathlib import Path

from trainops.errors import InputError
from trainops.lab import layout, parts
from trainops.lab.shell import run, succeeds, wait_until
from trainops_supervisor import tree

MARK = "TRAINOPS_LAB_PROCESS"
LAST_RESORT = ("unreachable", layout.RANGE, "metric", "4000000000")
"""While the link is away, this keeps packets for the lab from taking the default route."""


def first_process() -> int | None:
    for pid in tree.marked(MARK, "init"):
        with suppress(OSError):
            if Path(f"/proc/{pid}/comm").read_text().startswith("tini"):
                return pid
    return None


def start() -> None:
    _refuse_overlap()
    run("ip", "route", "replace", *LAST_RESORT)
    if first_process() is None:
        namespaces = ("--net", "--pid", "--fork", "--mount-proc", "--propagation=slave")
        # With a /run of its own, our Docker engine cannot meet the machine's.
        script = 'mount -t tmpfs tmpfs /run && exec "$0" -- sleep infinity'
        tini = parts.engine() / "usr/bin/tini-static"
        _spawn("init", ["unshare", *namespaces, "sh", "-c", script, str(tini)], {})
        wait_until(first_process, "the lab's namespaces")
    if not succeeds(*inside("ip", "link", "show", "uplink")):
        wait_until(lambda: not succeeds("ip", "link", "show", layout.NAME), "the old link to go")
        peer = ("peer", "name", "uplink", "netns", first_process())
        run("ip", "link", "add", layout.NAME, "type", "veth", *peer)
    if not succeeds(*inside("ip", "link", "show", layout.BRIDGE)):
        # Left to itself, a bridge changes its address whenever a host comes or goes.
        address = ("address", "02:00:0a:d5:00:01")
        run(*inside("ip", "link", "add", layout.BRIDGE, *address, "type", "bridge"))
    steps = (
        "link set lo up",
        f"address replace {layout.GATEWAY}/24 dev {layout.BRIDGE}",
        f"link set {layout.BRIDGE} up",
        f"link set uplink master {layout.BRIDGE} up",
    )
    run(*inside("ip", "-batch", "-"), stdin="\n".join(steps))
    run("ip", "address", "replace", f"{layout.MACHINE}/24", "dev", layout.NAME)
    run("ip", "link", "set", layout.NAME, "up")


def inside(*command: object) -> list[str]:
    namespaces = (f"--target={first_process()}", "--net", "--mount", "--pid")
    return ["nsenter", *namespaces, *map(str, command)]


def start_daemon(name: str, command: Sequence[object], env: Mapping[str, str]) -> None:
    if not tree.marked(MARK, name):
        _spawn(name, inside("setsid", "--fork", *command), env)


def stop_daemon(name: str) -> None:
    tree.kill_all(lambda: tree.marked(MARK, name))


def stop() -> None:
    if (pid := first_process()) is not None:
        os.kill(pid, signal.SIGKILL)
    wait_until(lambda: not tree.marked(MARK, "init"), "the lab's processes to end")
    succeeds("ip", "link", "delete", layout.NAME)
    wait_until(_remove_control_groups, "the lab's control groups to empty")


def remove_route() -> None:
    succeeds("ip", "route", "delete", *LAST_RESORT)


def _spawn(name: str, command: list[str], env: Mapping[str, str]) -> None:
    (layout.STATE / "logs").mkdir(parents=True, exist_ok=True)
    path = f"{parts.engine()}/usr/bin:{parts.engine()}/usr/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
    with (layout.STATE / "logs" / f"{name}.log").open("ab") as log:
        subprocess.run(
            ["setsid", "--fork", *command],
            env={"PATH": path, "HOME": str(layout.STATE), "LANG": "C.UTF-8", MARK: name, **env},
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            check=True,
        )


def _remove_control_groups() -> bool:
    top = Path("/sys/fs/cgroup")
    groups = [*top.glob(layout.NAME), *top.glob(f"*/{layout.NAME}")]
    for group in groups:
        for folder, _, _ in os.walk(group, topdown=False):
            with suppress(OSError):
                Path(folder).rmdir()
    return not any(group.exists() for group in groups)


def _refuse_overlap() -> None:
    for route in json.loads(run("ip", "-json", "route")):
        is_ours = route.get("dev") == layout.NAME or route.get("type") == "unreachable"
        if is_ours or route["dst"] == "default":
            continue
        if ip_network(route["dst"]).subnet_of(ip_network(layout.RANGE)):  # type: ignore[arg-type]
            problem = f"already routes {route['dst']}, and the lab needs {layout.RANGE}"
            raise InputError.at("this machine", problem, "Run the lab in a virtual machine.")
