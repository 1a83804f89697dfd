"""Carries the supervisors' files between hosts, so that a run needs no shared storage.

The lead's host has the hub, and every other host a spoke. A spoke sends its replicas' reports and
logs, and gets the lead's order and verdict in return.
"""

import contextlib
import hmac
import json
import os
import socket
import threading
import time
from typing import IO, Dict, List, Optional

from trainops_supervisor import folder, state
from trainops_supervisor.folder import Json, Launch
from trainops_supervisor.member import SILENCE_SECONDS

MOST_BYTES = 1 << 20
TOKEN_BYTES = 256


class Hub:
    def __init__(self, launch: Launch, port: int, spokes: Dict[str, List[str]]) -> None:
        """Start listening. `spokes` maps each host's token to the replicas that it reports."""
        self.launch = launch
        self.spokes = spokes
        self.sessions: List[threading.Thread] = []
        self.listener = socket.socket()
        self.listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self.listener.bind(("", port))
        self.listener.listen(len(spokes) + 16)
        threading.Thread(target=self._accept, daemon=True).start()

    def drain(self, seconds: float) -> bool:
        """Wait for the spokes to fetch the verdict and send their last lines. True if all have."""
        deadline = time.monotonic() + seconds
        for session in list(self.sessions):
            session.join(max(deadline - time.monotonic(), 0))
        return not any(session.is_alive() for session in self.sessions)

    def _accept(self) -> None:
        while True:
            connection = self.listener.accept()[0]
            threading.Thread(target=self._serve, args=(connection,), daemon=True).start()

    def _serve(self, connection: socket.socket) -> None:
        connection.settimeout(SILENCE_SECONDS)
        replicas: List[str] = []
        lines = connection.makefile("rb")
        with connection, lines, contextlib.suppress(OSError, ValueError):
            replicas = self._admit(lines.readline(TOKEN_BYTES).strip())
            if not replicas:
                return
            self.sessions.append(threading.current_thread())
            for line in lines:
                self._keep(json.loads(line), replicas)
                order, verdict = state.read(self.launch.order), state.read(self.launch.verdict)
                _send(connection, {"order": order, "verdict": verdict})
        for path in map(self.launch.report, replicas):
            report = state.read(path)
            if report and report.get("state") == "running":
                folder.write(path, dict(report, state="lost"), durable=False)

    def _admit(self, token: bytes) -> List[str]:
        known = (n for own, n in self.spokes.items() if hmac.compare_digest(own.encode(), token))
        return next(known, [])

    def _keep(self, message: Json, replicas: List[str]) -> None:
        for name in replicas:
            # A full disk here must not end the training there.
            with contextlib.suppress(OSError):
                if name in message["logs"]:
                    with open(self.launch.log(name), "ab") as log:
                        log.write(message["logs"][name].encode("latin-1"))
                if name in message["reports"]:
                    folder.write(self.launch.report(name), message["reports"][name], durable=False)


class Spoke:
    """A host's connection to the hub. Raises OSError if the hub is gone or stays silent."""

    def __init__(self, launch: Launch, hub: Json, replicas: List[str]) -> None:
        self.launch = launch
        self.sent = dict.fromkeys(replicas, 0)
        self.seen: Dict[str, Optional[Json]] = {}
        self.connection = _connect(hub["address"], hub["port"])
        self.lines: IO[bytes] = self.connection.makefile("rb")
        self.connection.sendall(hub["token"].encode() + b"\n")

    def exchange(self) -> bool:
        """Send new reports and logs, and save the reply. True if more log lines are waiting."""
        reports = {name: state.read(self.launch.report(name)) for name in self.sent}
        logs = {name: self._new_lines(name) for name in self.sent}
        news = {name: report for name, report in reports.items() if self._is_new(name, report)}
        _send(self.connection, {"reports": news, "logs": {n: t for n, t in logs.items() if t}})
        line = self.lines.readline()
        if not line.endswith(b"\n"):
            raise ConnectionResetError("it closed the connection")
        reply = json.loads(line)
        for name, path in (("order", self.launch.order), ("verdict", self.launch.verdict)):
            if self._is_new(name, reply[name]):
                folder.write(path, reply[name], durable=False)
        return any(len(text) == MOST_BYTES for text in logs.values())

    def _is_new(self, name: str, content: Optional[Json]) -> bool:
        before, self.seen[name] = self.seen.get(name), content
        return content is not None and content != before

    def _new_lines(self, name: str) -> str:
        if not os.path.exists(self.launch.log(name)):
            return ""
        with open(self.launch.log(name), "rb") as log:
            log.seek(self.sent[name])
            data = log.read(MOST_BYTES)
        self.sent[name] += len(data)
        return data.decode("latin-1")


def _connect(address: str, port: int) -> socket.socket:
    deadline = time.monotonic() + SILENCE_SECONDS
    while True:
        try:
            return socket.create_connection((address, port), SILENCE_SECONDS)
        except ConnectionRefusedError:  # The lead's host may start after this one.
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


def _send(connection: socket.socket, message: Json) -> None:
    connection.sendall(json.dumps(message).encode() + b"\n")
