"""Works for trainops on a host, for as long as one SSH connection lasts.

Its text, and that of the modules it imports, is sent over that connection. The locks that it takes
end with it.
"""

import contextlib
import fcntl
import glob
import ipaddress
import json
import os
import shutil
import socket
import subprocess
import sys
import uuid
from typing import Callable, Dict, List, Optional

from trainops_supervisor import agent, catalog, claims, folder, tree
from trainops_supervisor.folder import Json

_held: Dict[str, List[int]] = {}


def describe(request: Json) -> Json:
    ssh_config = os.path.expanduser("~/.ssh/trainops/config")
    return {
        "work_dir": os.path.abspath(os.path.expanduser(request["work_dir"])),
        "python": sys.executable,
        "machine": os.uname().machine,
        "user": "{}:{}".format(os.getuid(), os.getgid()),
        "groups": os.getgroups(),
        "has_cards": os.path.exists("/dev/davinci_manager"),
        "mpirun": shutil.which("mpirun"),
        "ssh_config": ssh_config if os.path.exists(ssh_config) else None,
        "subnet": _subnet(request["address"]),
    }


def storage(request: Json) -> Json:
    """Hosts that give the same answer share this folder."""
    path = os.path.join(request["folder"], ".storage")
    if request["create"] and not os.path.lexists(path):
        os.makedirs(request["folder"], exist_ok=True)
        with contextlib.suppress(FileExistsError):
            os.symlink(uuid.uuid4().hex, path)
    return {"id": os.readlink(path) if os.path.lexists(path) else uuid.uuid4().hex}


def find(request: Json) -> Json:
    """For each pattern, what it matches, with where each match really is."""
    found = {pattern: glob.glob(pattern) for pattern in request["patterns"]}
    return {"matches": {p: {path: os.path.realpath(path) for path in found[p]} for p in found}}


def read(request: Json) -> Json:
    """Those of the files that exist."""
    texts = {}
    for path in filter(os.path.isfile, request["paths"]):
        with open(path, encoding="utf-8", errors="replace") as file:
            texts[path] = file.read()
    return {"texts": texts}


def newest(request: Json) -> Json:
    return {"ids": catalog.newest(request["root"], request["job"], request["going"])}


def write(request: Json) -> Json:
    folder.write(request["path"], request["content"])
    return {}


def confide(request: Json) -> Json:
    descriptor = os.open(request["path"], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(descriptor, "w") as file:
        json.dump(request["content"], file)
    return {}


def lock(request: Json) -> Json:
    os.makedirs(os.path.dirname(request["path"]), exist_ok=True)
    descriptor = os.open(request["path"], os.O_RDWR | os.O_CREAT, 0o666)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    _held[request["path"]] = [descriptor]
    return {}


def hold(request: Json) -> Json:
    _held[request["path"]] = [claims.hold(request["path"])]
    return {}


def is_held(request: Json) -> Json:
    return {"is_held": claims.is_held(request["path"])}


def holders(request: Json) -> Json:
    return {"holders": claims.holders(request["cards"])}


def take(request: Json) -> Json:
    try:
        _held["cards"] = claims.take(request["cards"], request["run"])
    except claims.Taken:
        return {"is_ours": False}
    return {"is_ours": True}


def release(request: Json) -> Json:
    for name in request["names"]:
        for descriptor in _held.pop(name, []):
            os.close(descriptor)
    return {}


def ports(request: Json) -> Json:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(request["count"])]
        for each in sockets:
            each.bind(("", 0))
        return {"ports": [each.getsockname()[1] for each in sockets]}


def start(request: Json) -> Json:
    """It outlives the connection, and takes over the lock that says the run is alive."""
    os.makedirs(os.path.dirname(request["log"]), exist_ok=True)
    with open(request["log"], "ab") as log:
        subprocess.Popen(
            request["command"],
            cwd=request["cwd"],
            env=dict(os.environ, **{tree.MARK: request["run_dir"]}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=_held[request["alive"]],
            start_new_session=True,
        )
    return release({"names": [request["alive"]]})


def sweep(request: Json) -> Json:
    """What processes that were killed could not clear away."""
    tree.kill_all(lambda: tree.marked(tree.MARK, request["run_dir"]))
    if request["container"]:
        remove = ["docker", "rm", "--force", request["container"]]
        subprocess.call(remove, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    shutil.rmtree(request["private"], ignore_errors=True)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(request["private"] + ".json")
    return {}


def _subnet(address: str) -> Optional[str]:
    """The network on which the host has this address."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        env = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
        words = subprocess.check_output(["ip", "-o", "-4", "address"], env=env).decode().split()
        prefix = socket.gethostbyname(address) + "/"
        for word in (word for word in words if word.startswith(prefix)):
            return str(ipaddress.ip_interface(word).network)
    return None


def serve() -> None:
    own = (describe, storage, find, read, newest, write, confide, lock, hold, is_held, holders)
    lent = (agent.look, agent.events, agent.copy)
    actions: Dict[str, Callable[[Json], Json]] = {
        action.__name__: action for action in (*own, take, release, ports, start, sweep, *lent)
    }
    for line in sys.stdin.buffer:
        request = json.loads(line)
        try:
            reply = actions[request["do"]](request)
        except Exception as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)
