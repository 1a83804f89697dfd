"""A host's addresses and interfaces, for the programs that start a framework's ranks."""

import contextlib
import fcntl
import socket
import struct
import sys
import time
from typing import Callable, Optional, TypeVar

SIOCGIFADDR = 0x8915

T = TypeVar("T")


def retry_until(attempt: Callable[[], T], deadline: float, failure: str) -> T:
    while True:
        try:
            return attempt()
        except OSError as error:
            if time.monotonic() > deadline:
                sys.exit("{}: {}".format(failure, error))
            time.sleep(0.2)


def address_of(name: str, deadline: float) -> str:
    """A new pod's name takes a moment to resolve."""
    return retry_until(lambda: socket.gethostbyname(name), deadline, name + " has no address")


def source_address(target: str) -> str:
    """Return the address from which this host would reach another. Nothing is sent."""
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.connect((target, 9))
        return str(probe.getsockname()[0])


def interface_of(address: str) -> Optional[str]:
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                reply = fcntl.ioctl(probe, SIOCGIFADDR, struct.pack("256s", name.encode()))
                if socket.inet_ntoa(reply[20:24]) == address:
                    return name
    return None
