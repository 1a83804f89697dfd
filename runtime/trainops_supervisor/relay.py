"""The control channel's protocol: lines of JSON over TCP, each request with one reply.

The lead has the hub, and every other supervisor a spoke. Each end first proves that it has the
launch's token, which is never sent. What follows is not encrypted.
"""

import contextlib
import hmac
import json
import socket
import uuid
from typing import List, Optional, Tuple

from trainops_supervisor import state, tokens
from trainops_supervisor.folder import Json, Launch

Address = Tuple[str, int]
SILENCE_SECONDS = 60.0
"""A supervisor that has not been heard for this long is lost."""
CONNECT_SECONDS, REPLY_SECONDS = 2.0, 15.0
GREETING_BYTES, MESSAGE_BYTES = 512, 16 << 20
"""The longest line before the proof, and after it."""
VISITOR = ""
"""The name of a caller that is not a replica."""


class Connection:
    """A connection to a hub. Raises OSError if that is away, silent or another launch's."""

    def __init__(self, address: Address, key: bytes, name: str, process: str = "") -> None:
        """`process` tells a supervisor from the one that it has replaced."""
        self.socket = socket.create_connection(address, CONNECT_SECONDS)
        self.socket.settimeout(REPLY_SECONDS if name else CONNECT_SECONDS)
        self._lines = self.socket.makefile("rb")
        try:
            theirs, ours = str(self._read(GREETING_BYTES).get("nonce")), uuid.uuid4().hex
            greeting = {"name": name, "process": process, "nonce": ours}
            self._send(dict(greeting, proof=proof(key, "spoke", theirs, name)))
            self.welcome = self._read(GREETING_BYTES)
            if not has_proof(self.welcome, proof(key, "hub", ours, name)):
                raise ConnectionError("what answers there is not this run's lead")
        except OSError:
            self.close()
            raise

    def ask(self, request: Json) -> Json:
        self._send(request)
        return self._read(MESSAGE_BYTES)

    def read(self, size: int) -> bytes:
        """Return this many bytes of what follows a reply."""
        data = self._lines.read(size)
        if len(data) < size:
            raise ConnectionError("the connection was closed")
        return data

    def close(self) -> None:
        self._lines.close()
        self.socket.close()

    def _send(self, message: Json) -> None:
        self.socket.sendall(encode(message))

    def _read(self, most: int) -> Json:
        line = self._lines.readline(most)
        if not line:
            raise ConnectionError("the connection was closed")
        return decode(line)


def encode(message: Json) -> bytes:
    return json.dumps(message).encode() + b"\n"


def decode(line: bytes) -> Json:
    with contextlib.suppress(ValueError, RecursionError):
        message = json.loads(line.decode())
        if isinstance(message, dict):
            return message
    raise ConnectionError("what answers there is not a supervisor")


def proof(key: bytes, *words: str) -> str:
    return hmac.new(key, json.dumps(words).encode(), "sha256").hexdigest()


def has_proof(message: Json, wanted: str) -> bool:
    return hmac.compare_digest(json.dumps(message.get("proof")), json.dumps(wanted))


def addresses(plan: Json, order: Optional[Json]) -> List[Address]:
    """Return where the lead may be. Storage and DNS both have caches, so each backs the other."""
    places = filter(None, [(order or {}).get("hub"), plan.get("channel")])
    found = [(place["host"], place["port"]) for place in places if place["port"]]
    return sorted(set(found), key=found.index)


def announce_stop(launch: Launch) -> None:
    """Tell the lead of its stop.json, if it can be reached. An older image's cannot."""
    plan = state.read(launch.plan, state.PLAN)
    key = plan and tokens.read(launch, plan)
    if not (plan and key):
        return
    for address in addresses(plan, state.read(launch.order, state.ORDER)):
        with contextlib.suppress(OSError):
            with contextlib.closing(Connection(address, key, VISITOR)) as connection:
                connection.ask({"stop": True})
            return
