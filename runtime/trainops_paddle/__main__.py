"""python -m trainops_paddle SECONDS SCRIPT [ARGUMENT]...

Paddle hangs on host names, and its workers would wait for rank 0 for ever. So this turns the names
into addresses, waits for at most SECONDS, and then becomes the script.
"""

import contextlib
import fcntl
import os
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


def resolved(endpoint: str, deadline: float) -> str:
    name, _, port = endpoint.rpartition(":")
    address = retry_until(lambda: socket.gethostbyname(name), deadline, name + " has no address")
    return "{}:{}".format(address, port)


def interface_of(address: str) -> Optional[str]:
    with socket.socket() as probe:
        for _, name in socket.if_nameindex():
            with contextlib.suppress(OSError):
                reply = fcntl.ioctl(probe, SIOCGIFADDR, struct.pack("256s", name.encode()))
                if socket.inet_ntoa(reply[20:24]) == address:
                    return name
    return None


def main(seconds: float) -> None:
    env, deadline = os.environ, time.monotonic() + seconds
    rank = int(env["PADDLE_TRAINER_ID"])
    endpoints = [resolved(each, deadline) for each in env["PADDLE_TRAINER_ENDPOINTS"].split(",")]
    env["PADDLE_TRAINER_ENDPOINTS"] = ",".join(endpoints)
    env["PADDLE_MASTER"], env["PADDLE_CURRENT_ENDPOINT"] = endpoints[0], endpoints[rank]
    # Gloo would listen where the host's name leads, which on Debian is loopback.
    interface = interface_of(endpoints[rank].rpartition(":")[0])
    if interface:
        env.setdefault("GLOO_SOCKET_IFNAME", interface)
    if rank:
        host, _, port = endpoints[0].rpartition(":")
        failure = "rank 0 did not call init_parallel_env() at {} within {:g} s"
        retry_until(
            lambda: socket.create_connection((host, int(port)), 5).close(),
            deadline,
            failure.format(endpoints[0], seconds),
        )
    os.execv(sys.executable, [sys.executable, *sys.argv[2:]])


if __name__ == "__main__":
    main(float(sys.argv[1]))
