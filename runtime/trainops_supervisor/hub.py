"""The lead's end of the control channel: it takes reports, and answers with the present order."""

import contextlib
import os
import resource
import selectors
import socket
import threading
import time
import uuid
from typing import Dict, List, Optional, Set

from trainops_supervisor import folder, relay, state, tokens
from trainops_supervisor.folder import Json, Launch

GREETING_SECONDS = 10.0
MOST_STRANGERS = 64
"""Connections that may wait to prove themselves, beyond one for each replica."""
LINGER_SECONDS, DRAIN_SECONDS = 5.0, 30.0


class Peer:
    def __init__(self, connection: socket.socket, now: float) -> None:
        self.socket = connection
        self.came = now
        self.nonce = uuid.uuid4().hex
        self.name: Optional[str] = None
        self.process = ""
        self.unread = bytearray()
        self.unsent = b""


class Hub:
    """One thread serves every connection, so the lead's own work never delays a heartbeat."""

    def __init__(self, launch: Launch, plan: Json) -> None:
        self.launch, self.plan = launch, plan
        self.names = {replica["name"] for replica in plan["replicas"][1:]}
        self.id = uuid.uuid4().hex
        self.order: Optional[Json] = None
        self.verdict: Optional[Json] = None
        self.is_stopped = False
        self.clock = 0.0
        """Seconds of listening. Time in which this process was frozen is nobody's silence."""
        stored = {name: state.read(launch.report(name), state.REPORT) for name in self.names}
        self.reports = {name: report for name, report in stored.items() if report}
        self._relayed = set((plan.get("channel") or {}).get("relayed", ()))
        self.heard: Dict[str, float] = {}
        self._members: Dict[str, Peer] = {}
        self._strangers: List[Peer] = []
        self._fences: Set[Peer] = set()
        self._processes: Dict[str, str] = {}
        self._replaced: Set[str] = set()
        self._key = b""

    def listen(self, before: Optional[Json]) -> Json:
        """Start to serve, and return where. `before` is an earlier lead's place. Raises OSError."""
        if tokens.read(self.launch, self.plan) is None:
            folder.retry_on_full_disk(lambda: tokens.issue(self.launch, tokens.name_in(self.plan)))
        channel = self.plan.get("channel") or {}
        host, port = channel.get("bind") or _own_address(), channel.get("port", 0)
        family, _, _, _, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        self._listener = socket.socket(family)
        self._listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:  # The same port if possible: on a full disk, another could not be announced.
            self._listener.bind((address[0], port or (before or {}).get("port", 0)))
        except OSError:
            self._listener.bind(address)
        self._listener.listen(len(self.names) + MOST_STRANGERS)
        self._listener.setblocking(False)
        fences = sum(len(each.get("ranks") or ()) or 1 for each in self.plan["replicas"])
        _allow_open_files(2 * len(self.names) + fences + MOST_STRANGERS + 256)
        self._selector = selectors.DefaultSelector()
        self._selector.register(self._listener, selectors.EVENT_READ)
        self._key = tokens.read(self.launch, self.plan) or os.urandom(32)
        threading.Thread(target=self._serve, daemon=True).start()
        return {"host": address[0], "port": self._listener.getsockname()[1], "id": self.id}

    def restore_token(self) -> None:
        """Write the token again if it has been deleted or changed, so that members can join."""
        if tokens.read(self.launch, self.plan) != self._key:
            with contextlib.suppress(OSError):
                tokens.issue(self.launch, tokens.name_in(self.plan), self._key)

    def is_connected(self, name: str) -> bool:
        return name in self._members

    def silence(self, name: str) -> float:
        return self.clock - self.heard.get(name, 0)

    def trip_fences(self) -> None:
        """End whatever still runs behind a fence, on every host that this one can reach."""
        for peer in list(self._fences):
            with contextlib.suppress(OSError):
                peer.socket.shutdown(socket.SHUT_RDWR)

    def drain(self) -> None:
        """Wait for the members that are there to take the verdict, and to send their last lines."""

        def is_awaited(name: str) -> bool:
            is_told = self.is_connected(name) or not self.reports.get(name, {}).get("has_verdict")
            return is_told and self.silence(name) < LINGER_SECONDS

        deadline = time.monotonic() + DRAIN_SECONDS
        while self._key and any(map(is_awaited, self.names)) and time.monotonic() < deadline:
            time.sleep(0.01)

    def _serve(self) -> None:
        before = time.monotonic()
        while True:
            ready = self._selector.select(0.5)
            now = time.monotonic()
            self.clock, before = self.clock + min(now - before, 2), now
            for key, _ in ready:
                try:
                    self._work(key.data) if key.data else self._accept()
                except (OSError, LookupError, TypeError, ValueError):
                    self._close(key.data) if key.data else time.sleep(0.05)
            while self._strangers and (
                len(self._strangers) > len(self.names) + MOST_STRANGERS
                or self._strangers[0].came < self.clock - GREETING_SECONDS
            ):
                self._close(self._strangers[0])

    def _accept(self) -> None:
        peer = Peer(self._listener.accept()[0], self.clock)
        peer.socket.setblocking(False)
        self._strangers.append(peer)
        self._selector.register(peer.socket, selectors.EVENT_WRITE, peer)
        peer.unsent = relay.encode({"nonce": peer.nonce})

    def _work(self, peer: Peer) -> None:
        """Read some of a request, or send some of a reply."""
        if not peer.unsent:
            most = relay.GREETING_BYTES if peer.name is None else relay.MESSAGE_BYTES
            data = peer.socket.recv(min(most - len(peer.unread), 1 << 18))
            if not data:  # The end, or a line that is too long.
                raise ConnectionError
            peer.unread += data
            if data.endswith(b"\n"):
                request, peer.unread = relay.decode(bytes(peer.unread)), bytearray()
                answer = self._admit if peer.name is None else self._answer
                peer.unsent = relay.encode(answer(peer, request))
        if peer.unsent:
            peer.unsent = peer.unsent[peer.socket.send(peer.unsent) :]
            event = selectors.EVENT_WRITE if peer.unsent else selectors.EVENT_READ
            self._selector.modify(peer.socket, event, peer)

    def _admit(self, peer: Peer, greeting: Json) -> Json:
        name = greeting["name"]
        is_known = name in self.names or name == relay.VISITOR
        wanted = relay.proof(self._key, "spoke", peer.nonce, name)
        if not (is_known and relay.has_proof(greeting, wanted)):
            raise ConnectionError
        peer.name, peer.process = name, str(greeting["process"])
        proof = relay.proof(self._key, "hub", str(greeting["nonce"]), name)
        log_bytes = self.reports.get(name, {}).get("log_bytes", 0)
        # A greeting is short, and a checkpoint's name may be long.
        order = self.order and {key: self.order.get(key) for key in ("attempt", "phase")}
        return {"proof": proof, "id": self.id, "order": order, "log_bytes": log_bytes}

    def _answer(self, peer: Peer, request: Json) -> Json:
        name = peer.name
        if not name:
            self.is_stopped |= bool(request.get("stop"))
            if request.get("fence"):
                self._strangers.remove(peer)
                self._fences.add(peer)
            return {}
        if peer.process in self._replaced:
            return {"is_replaced": True}
        report = request.get("report") or self.reports[name]
        if not state.having(state.REPORT)(report):
            raise ConnectionError
        if name in self._relayed:
            report = self._keep(name, report, request)
        self.reports[name], self.heard[name] = report, self.clock
        if self._members.get(name) is not peer:
            self._join(name, peer)
        return {"order": self.order, "verdict": self.verdict, "log_bytes": report.get("log_bytes")}

    def _join(self, name: str, peer: Peer) -> None:
        """The newest connection speaks for a replica, and an earlier process is told to go."""
        if name in self._members:
            self._close(self._members[name])
        if self._processes.setdefault(name, peer.process) != peer.process:
            self._replaced.add(self._processes[name])
        self._strangers.remove(peer)
        self._members[name], self._processes[name] = peer, peer.process

    def _keep(self, name: str, report: Json, request: Json) -> Json:
        """Write the files of a replica that does not share this folder."""
        before = self.reports.get(name, {})
        data = request.get("log", "").encode("latin-1")
        report = dict(report, log_bytes=before.get("log_bytes", 0) + len(data))
        with contextlib.suppress(OSError):  # A full disk here must not end the training there.
            if "shortage" in request:
                folder.write(self.launch.shortage(name), request["shortage"], durable=False)
            if data:
                with open(self.launch.log(name), "ab") as log:
                    log.write(data)
            if report != before:
                folder.write(self.launch.report(name), report, durable=False)
        return report

    def _close(self, peer: Peer) -> None:
        self._fences.discard(peer)
        if peer in self._strangers:
            self._strangers.remove(peer)
        if peer.name and self._members.get(peer.name) is peer:
            del self._members[peer.name]
        with contextlib.suppress(KeyError, ValueError):
            self._selector.unregister(peer.socket)
        peer.socket.close()


def _own_address() -> str:
    """Return the address of our host name or, failing that, the one that faces the cluster."""
    with contextlib.suppress(OSError):
        host = str(socket.getaddrinfo(socket.gethostname(), 0)[0][4][0])
        if not (host.startswith("127.") or host == "::1"):
            return host
    with contextlib.suppress(KeyError, OSError):
        family, _, _, _, server = socket.getaddrinfo(os.environ["KUBERNETES_SERVICE_HOST"], 443)[0]
        with socket.socket(family, socket.SOCK_DGRAM) as probe:
            probe.connect(server)  # It sends nothing.
            return str(probe.getsockname()[0])
    return "127.0.0.1"


def _allow_open_files(count: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft < count:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(count, hard), hard))
