"""Give a host that has a folder of its own the lead's checkpoint.

Most scripts save on rank 0 and load on every rank. Ranks that began at different steps would hang.
"""

import contextlib
import fcntl
import os
import shutil
import socket
import socketserver
import threading
import uuid
from typing import Dict, List

from trainops_supervisor import folder, relay, tokens
from trainops_supervisor.checkpoints import checking, finding
from trainops_supervisor.checkpoints.aside import Aside, is_pointer
from trainops_supervisor.checkpoints.choosing import Choice, fitness_of
from trainops_supervisor.checkpoints.finding import EPOCH, STEP, Checkpoint
from trainops_supervisor.folder import Json, Launch
from trainops_supervisor.judge import formats

MOST_LISTED = 8
CHUNK = 1 << 20


def list_own(top: str) -> Json:
    """Return the whole and the broken files of this host's newest checkpoints, by their keys."""
    listed = {}
    for series in finding.find(top, by_number=True):
        for checkpoint in series[:MOST_LISTED]:
            whole, broken = checking.check_files(top, checkpoint)
            cut = {name: text for name, text in broken.items() if text != formats.MISSING}
            listed[checkpoint.key] = {"whole": sorted(whole), "broken": cut}
    return listed


def offer(choice: Choice) -> Json:
    """Return what the lead has, once its torn checkpoints are gone."""
    top, files = choice.top, {}
    kept = [series[0] for series in finding.find(top, by_number=True)]
    fit = {os.path.dirname(each.name) for each in kept if fitness_of(top, each)}
    for checkpoint in (each for each in kept if os.path.dirname(each.name) in fit):
        files.update(dict.fromkeys(checkpoint.files(top), bool(checkpoint.unit)))
    for parent in fit:
        names = filter(is_pointer, os.listdir(folder.path_of(top, parent)))
        files.update(dict.fromkeys((os.path.join(parent, name) for name in names), False))
    paths = {name: folder.path_of(top, name) for name in files}
    return {
        "newest": {each.series: each.number for each in kept},
        "torn": [each.key for each, _ in choice.torn],
        "files": {n: [*_stamp(p), files[n]] for n, p in paths.items() if os.path.isfile(p)},
    }


class Server(socketserver.ThreadingMixIn, socketserver.TCPServer):
    """Serves the files of `offered`, and no others, to those who have the launch's token."""

    daemon_threads, block_on_close, request_queue_size = True, False, 128

    def __init__(self, host: str, key: bytes, top: str) -> None:
        self.address_family = socket.getaddrinfo(host, 0)[0][0]
        super().__init__((host, 0), _Handler)
        self.key, self.top = key, top
        self.offered: Json = {}
        threading.Thread(target=self.serve_forever, args=(None,), daemon=True).start()


class _Handler(socketserver.StreamRequestHandler):
    timeout = relay.SILENCE_SECONDS
    server: Server

    def handle(self) -> None:
        with contextlib.suppress(OSError, LookupError, TypeError):
            nonce, key, offered = uuid.uuid4().hex, self.server.key, self.server.offered
            greeting = self._ask({"nonce": nonce}, relay.GREETING_BYTES)
            if not relay.has_proof(greeting, relay.proof(key, "spoke", nonce, greeting["name"])):
                return
            self._ask({"proof": relay.proof(key, "hub", str(greeting["nonce"]), greeting["name"])})
            wanted = self._ask(offered)["files"]
            self.wfile.write(relay.encode({}))
            for name in wanted:
                size = offered["files"][name][0]
                with open(folder.path_of(self.server.top, name), "rb") as file:
                    if size and self.connection.sendfile(file, 0, size) != size:
                        return

    def _ask(self, message: Json, most: int = relay.MESSAGE_BYTES) -> Json:
        self.wfile.write(relay.encode(message))
        return relay.decode(self.rfile.readline(most))


def _fetch(launch: Launch, top: str, attempt: int, connection: relay.Connection) -> List[str]:
    """Make this host's checkpoints agree with the lead's. Return lines for the log."""
    offered, aside = connection.ask({}), Aside(launch, top, attempt)
    lines = []
    for series in finding.find(top, by_number=True):
        for checkpoint in (each for each in series if _is_ahead(top, each, offered)):
            for name in checkpoint.parts:
                aside.move(name)
            lines.append("set aside {}, which the lead does not have".format(checkpoint.name))
    wanted = [n for n, about in sorted(offered["files"].items()) if _lacks(top, n, about)]
    connection.ask({"files": wanted})
    for name in wanted:
        size, modified, _ = offered["files"][name]
        path = folder.path_of(top, name)
        draft = os.path.join(launch.dir, "checkpoint.tmp")
        with open(draft, "wb") as file:
            while file.tell() < size:
                file.write(connection.read(min(CHUNK, size - file.tell())))
        os.utime(draft, ns=(modified, modified))
        aside.move(name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        shutil.move(draft, path)
    if wanted:
        size = sum(offered["files"][name][0] for name in wanted)
        text = "copied {} checkpoint files from the lead ({:.1f} MiB)"
        lines.append(text.format(len(wanted), size / (1 << 20)))
    return lines


def agree(launch: Launch, plan: Json, name: str, attempt: int, port: int) -> List[str]:
    """Fetch once for this attempt, however many replicas share this host's folder."""
    with open(os.path.join(launch.dir, "checkpoint.lock"), "a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        lock.seek(0)
        if str(attempt) in lock.read().split():
            return []
        key = tokens.read(launch, plan) or b""
        connection = relay.Connection((plan["channel"]["host"], port), key, name)
        with contextlib.closing(connection):
            lines = _fetch(launch, plan["output_dir"], attempt, connection)
        print(attempt, file=lock)
        return lines


def _is_ahead(top: str, checkpoint: Checkpoint, offered: Json) -> bool:
    """Whether a rank here would resume from it, while the lead's could not."""
    newest: Dict[str, int] = offered["newest"]
    if checkpoint.key in offered["torn"] and checkpoint.number != newest.get(checkpoint.series):
        return True
    if checkpoint.series in newest and checkpoint.number <= newest[checkpoint.series]:
        return False
    # A bare number, as in model_1.pt, may be this host's rank.
    counts_steps = checkpoint.is_folder or checkpoint.unit in (STEP, EPOCH)
    if counts_steps:
        return not finding.is_of_one_rank(os.path.dirname(checkpoint.name))
    is_shared = not (checkpoint.unit or finding.is_of_one_rank(checkpoint.name))
    return is_shared and fitness_of(top, checkpoint) == 2


def _lacks(top: str, name: str, about: List[int]) -> bool:
    """A numbered name says which step a file is of. Any other must be a copy of the lead's."""
    path, (size, modified, is_numbered) = folder.path_of(top, name), about
    if not os.path.isfile(path):
        return True
    own = _stamp(path)
    if own == [size, modified] or not is_numbered:
        return own != [size, modified]
    return own[0] != size


def _stamp(path: str) -> List[int]:
    status = os.stat(path)
    return [status.st_size, status.st_mtime_ns]
