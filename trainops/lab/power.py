"""A lab host's power and network, for the tests, the drill and the benchmarks."""

from collections.abc import Iterator
from contextlib import contextmanager

from trainops.lab import hosts
from trainops.lab.services import docker


def power_off(host: str) -> None:
    """Its link goes first. A container that is only killed still closes its connections."""
    docker("exec", host, "ip", "link", "set", "eth0", "down")
    docker("kill", host)


def power_on() -> None:
    """Start the hosts that are off, and wait until they have booted."""
    hosts.start()
    hosts.close_connections()


@contextmanager
def powered_off(host: str) -> Iterator[None]:
    power_off(host)
    try:
        yield
    finally:
        power_on()


@contextmanager
def frozen(host: str) -> Iterator[None]:
    """Its processes stand still, and its kernel goes on."""
    docker("pause", host)
    try:
        yield
    finally:
        docker("unpause", host)


@contextmanager
def filtered(host: str, *rules: str) -> Iterator[None]:
    def iptables(verb: str) -> None:
        script = "; ".join(f"iptables --wait {verb} {rule}" for rule in rules)
        docker("exec", host, "sh", "-ec", script)

    iptables("--insert")
    try:
        yield
    finally:
        iptables("--delete")


@contextmanager
def cut_off(host: str) -> Iterator[None]:
    """It drops every packet. The lab's NAS is a mount, so it still has that."""
    with filtered(host, "PREROUTING -t raw -i eth0 -j DROP", "OUTPUT -o eth0 -j DROP"):
        yield
