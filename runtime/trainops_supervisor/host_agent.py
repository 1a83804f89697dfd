"""What the agent can also do on an SSH host: keep records, hold locks and start runs.

Its text, and that of the modules it imports, is sent over the SSH connection. The locks that it
takes end with that connection.
"""

import contextlib
import fcntl
import glob
import json
import os
import shutil
import socket
import subprocess
import sys
import uuid
from typing import Dict, List, Optional, Sequence, Tuple

from trainops_supervisor import agent, catalog, claims, enter, folder, hosts_file, reported, tree
from trainops_supervisor.folder import Json

CARDS = "cards"
_held: Dict[str, List[int]] = {}


def describe(work_dir: str, address: str) -> Json:
    ssh_config = os.path.expanduser("~/.ssh/trainops/config")
    return {
        "work_dir": os.path.abspath(os.path.expanduser(work_dir)),
        "python": sys.executable,
        "machine": os.uname().machine,
        "user": "{}:{}".format(os.getuid(), os.getgid()),
        "groups": os.getgroups(),
        "has_ssh": bool(shutil.which("ssh")),
        "ssh_config": ssh_config if os.path.exists(ssh_config) else None,
        "own_address": _own_address(address),
    }


def filesystem_id(work_dir: str) -> str:
    """Return an id that is the same on all the hosts that share this folder."""
    path = os.path.join(work_dir, ".storage-id")
    if not folder.exists(path):
        # Of several hosts, only the first can rename its folder. Some volumes have no links.
        name = uuid.uuid4().hex
        draft = "{}.{}".format(path, name)
        os.makedirs(os.path.join(draft, name))
        with contextlib.suppress(OSError):
            os.rename(draft, path)
        shutil.rmtree(draft, ignore_errors=True)
        folder.refresh(work_dir)
    return min(os.listdir(path))


def find(pattern: str) -> Dict[str, str]:
    """Return the paths that a glob matches, each with its real path."""
    return {path: os.path.realpath(path) for path in glob.glob(pattern)}


def read_files(paths: Sequence[str]) -> Dict[str, str]:
    """Return the text of those of the files that exist."""
    texts = {}
    for path in filter(os.path.isfile, paths):
        with open(path, encoding="utf-8", errors="replace") as file:
            texts[path] = file.read()
    return texts


def list_runs(root: str, job: Optional[str], fingerprint: Optional[str]) -> List[str]:
    return catalog.newest(root, job, fingerprint)


def write_json(path: str, content: Json) -> None:
    folder.write(path, content)


def write_secret(path: str, content: Json) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    with open(descriptor, "w") as file:
        json.dump(content, file)


def lock(path: str) -> None:
    """Wait for an exclusive lock on a file."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    _held[path] = [descriptor]


def hold(path: str) -> None:
    """Take a shared lock on a file."""
    _held[path] = [claims.hold(path)]


def is_held(path: str) -> bool:
    return claims.is_held(path)


def look_at(run_dir: str, launch: int) -> Tuple[bool, Optional[Json]]:
    """Return whether a run is alive here, and then where it is. It says that before it leaves."""
    is_alive = claims.is_held(os.path.join(run_dir, "alive"))
    return is_alive, hosts_file.read(folder.Launch(run_dir, launch))


def card_holders(cards: List[claims.Card]) -> Dict[str, str]:
    return {str(card): run for card, run in claims.holders(cards).items()}


def take_cards(cards: List[claims.Card], run_id: str) -> bool:
    """Lock all of the cards, or none and return False."""
    try:
        _held[CARDS] = claims.take(cards, run_id)
    except claims.Taken:
        return False
    return True


def release(name: str) -> None:
    """Give up the lock on a path, or with CARDS those on the cards."""
    for descriptor in _held.pop(name, []):
        os.close(descriptor)


def free_ports(count: int) -> List[int]:
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.socket()) for _ in range(count)]
        for each in sockets:
            each.bind(("", 0))
        return [each.getsockname()[1] for each in sockets]


def start(command: List[str], run_dir: str, alive: str) -> None:
    """Start a command that outlives the connection, and hand it our lock on `alive`."""
    os.makedirs(os.path.join(run_dir, "logs"), exist_ok=True)
    with open(os.path.join(run_dir, "logs", "supervisor.log"), "ab") as log:
        subprocess.Popen(
            command,
            cwd=os.path.join(run_dir, "runtime"),
            env=dict(os.environ, **{tree.MARK: run_dir}),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=_held[alive],
            start_new_session=True,
        )
    release(alive)


def clean_up(run_dir: str, container: Optional[str], secrets_dir: str) -> None:
    """Remove the processes, container and secrets that a killed run left behind."""
    tree.kill_all(lambda: tree.marked(tree.MARK, run_dir))
    remove_remains(container, secrets_dir)
    with contextlib.suppress(FileNotFoundError):
        os.unlink(secrets_dir + ".json")


def remove_remains(container: Optional[str], secrets_dir: str) -> None:
    if container:
        remove = ["docker", "rm", "--force", container]
        subprocess.call(remove, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    shutil.rmtree(secrets_dir, ignore_errors=True)


def _own_address(address: str) -> str:
    """Return the address of this host's own at which the others arrive when they call `address`."""
    with contextlib.suppress(OSError), socket.socket() as probe:
        probe.bind((address, 0))  # It fails behind NAT.
        own = str(probe.getsockname()[0])
        if own == address or not own.startswith("127."):  # Debian gives its name 127.0.1.1.
            return own
    return "".join(os.environ.get("SSH_CONNECTION", "").split()[2:3]) or address


def serve() -> None:
    files = (filesystem_id, find, read_files, list_runs, write_json, write_secret)
    locks = (lock, hold, is_held, look_at, card_holders, take_cards, release)
    marks = (reported.take_mark, reported.give_back_mark, reported.has_mark)
    agent.serve(describe, *files, *locks, *marks, free_ports, start, clean_up, enter.interpreters)
