"""Has the kernel kill a replica whose lead has given it up, or can no longer be reached.

The fence is an idle connection to the lead. Whatever happens to it, be that the lead's close or a
run of unanswered keep-alives, the kernel sends SIGKILL to the replica's process group. No process
has to act, so it also works while storage hangs, or while the supervisor is stopped or frozen.
"""

import contextlib
import fcntl
import os
import select
import signal
import socket
from typing import List, Sequence

from trainops_supervisor import relay

SECONDS = 15
"""How long a replica outlives its last contact with the lead's host."""
LOST_SECONDS = SECONDS + 3.0
"""After this much silence, the lead may start the replica elsewhere."""


class Fence:
    def __init__(self, address: relay.Address, key: bytes, count: int) -> None:
        """Connect once for each of a replica's process groups. Raises OSError."""
        self._connections: List[relay.Connection] = []
        self.is_armed = False
        try:
            for _ in range(count):
                self._connections.append(relay.Connection(address, key, relay.VISITOR))
                self._connections[-1].ask({"fence": True})
        except OSError:
            self.close()
            raise
        self._poll = select.poll()
        for link in (connection.socket for connection in self._connections):
            link.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE, 1)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL, 1)
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPCNT, SECONDS - 1)
            self._poll.register(link, select.POLLIN)

    def arm(self, leaders: Sequence[int]) -> None:
        """Put the groups of these processes behind the fence."""
        for connection, pid in zip(self._connections, leaders):
            with contextlib.suppress(ProcessLookupError):
                link = connection.socket
                fcntl.fcntl(link, fcntl.F_SETOWN, -os.getpgid(pid))
                fcntl.fcntl(link, fcntl.F_SETSIG, signal.SIGKILL)
                fcntl.fcntl(link, fcntl.F_SETFL, fcntl.fcntl(link, fcntl.F_GETFL) | os.O_ASYNC)
        self.is_armed = True

    @property
    def is_tripped(self) -> bool:
        return bool(self._poll.poll(0))

    def close(self) -> None:
        for connection in self._connections:
            connection.close()
