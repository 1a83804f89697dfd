"""Free loopback ports."""

import random
import socket
from collections.abc import Iterator

# Below the range that Linux hands to outgoing connections: a trainer may take many seconds to
# bind its port, and by then a port from that range can be gone.
CANDIDATES = range(12000, 30000)


def free_ports(count: int) -> list[int]:
    ports: list[int] = []
    for port in _in_random_order():
        if len(ports) == count:
            break
        with socket.socket() as probe:
            try:
                probe.bind(("", port))
            except OSError:
                continue
        ports.append(port)
    return ports


def _in_random_order() -> Iterator[int]:
    """Yield the candidates at random, lazily, since the first is nearly always free."""
    chance, left = random.SystemRandom(), list(CANDIDATES)
    while left:
        yield left.pop(chance.randrange(len(left)))
