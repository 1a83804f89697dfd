"""python -m trainops_paddle SECONDS SCRIPT [ARGUMENT]...

Paddle hangs on host names, and its workers would wait for rank 0 for ever. So this turns the names
into addresses, waits for at most SECONDS, and then becomes the script.
"""

import os
import socket
import sys
import time

from trainops_supervisor.network import address_of, interface_of, retry_until


def resolved(endpoint: str, deadline: float) -> str:
    name, _, port = endpoint.rpartition(":")
    return "{}:{}".format(address_of(name, deadline), port)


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
