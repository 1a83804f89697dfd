"""python -m trainops_supervisor.host REQUEST: one host's part of a run. mpirun starts one a host.

It holds the host's cards, relays its files, and runs the keeper, directly or in a container. The
keeper exits when its standard input closes, so nothing outlives this process for long.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from typing import List, Optional

from trainops_supervisor import claims, folder, state, tree
from trainops_supervisor.folder import Json, Launch
from trainops_supervisor.relay import Hub, Spoke

# A job that uses MPI itself would take our launch for its own.
MPI_PREFIXES = ("OMPI_", "PMIX_", "PRTE_", "ORTE_", "OPAL_", "HFI_", "IPATH_")
TICK_SECONDS = 0.1
DRAIN_SECONDS = 30


def run(request: Json, held: List[int]) -> int:
    launch = Launch(request["keeper"]["run_dir"], request["keeper"]["launch"])
    os.makedirs(launch.logs, exist_ok=True)
    folder.write(launch.plan, request["plan"])
    hub = Hub(launch, request["hub"]["port"], request["spokes"]) if request["spokes"] else None
    is_spoke = "token" in request["hub"]
    spoke = Spoke(launch, request["hub"], request["keeper"]["replicas"]) if is_spoke else None
    with _start_keeper(request, held) as keeper:
        _wait(keeper, spoke)
    # Any other status makes mpirun end the other hosts, which is right only without a verdict.
    has_verdict = state.read(launch.verdict) is not None
    return 0 if has_verdict and (hub is None or hub.drain(DRAIN_SECONDS)) else 1


def _start_keeper(request: Json, held: List[int]) -> "subprocess.Popen[bytes]":
    env = {name: value for name, value in os.environ.items() if not name.startswith(MPI_PREFIXES)}
    keeper = subprocess.Popen(
        request["command"],
        env=dict(env, **{tree.MARK: request["run_dir"]}),
        stdin=subprocess.PIPE,
        pass_fds=held,
        start_new_session=True,  # mpirun kills our whole group, with no time to save.
    )
    assert keeper.stdin is not None
    orders = dict(request["keeper"], pass_fds=[] if request["in_container"] else held, tied=True)
    with contextlib.suppress(BrokenPipeError):
        os.write(keeper.stdin.fileno(), json.dumps(orders).encode() + b"\n")
    return keeper


def _wait(keeper: "subprocess.Popen[bytes]", spoke: Optional[Spoke]) -> None:
    if spoke is None:
        keeper.wait()
        return
    while True:
        has_ended = keeper.poll() is not None
        if not spoke.exchange():
            if has_ended:
                return
            with contextlib.suppress(subprocess.TimeoutExpired):
                keeper.wait(TICK_SECONDS)


def main(path: str) -> int:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(128 + signal.SIGTERM))
    request = folder.read(path)
    if request is None:
        sys.exit("{}: {} is missing".format(os.uname().nodename, path))
    try:
        try:
            held = claims.take(request["cards"], request["run"], is_reserved=True)
            held += [claims.hold(request["alive"])]
        finally:
            os.unlink(path)  # It holds secrets. Its removal tells `deploy` that we hold the cards.
        return run(request, held)
    except claims.Taken as error:
        sys.exit("{}: {}".format(request["host"], error))
    except OSError as error:
        sys.exit("{}: lost the lead's host, or cannot write: {}".format(request["host"], error))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
