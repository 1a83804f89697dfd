"""python -m trainops_supervisor.host REQUEST: one host's part of a run. mpirun starts one a host.

It holds the host's cards, and runs the keeper, directly or in a container. The
keeper exits when its standard input closes, so nothing outlives this process for long.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
from typing import List

from trainops_supervisor import claims, folder, state, tokens, tree
from trainops_supervisor.folder import Json, Launch

# A job that uses MPI itself would take our launch for its own.
MPI_PREFIXES = ("OMPI_", "PMIX_", "PRTE_", "ORTE_", "OPAL_", "HFI_", "IPATH_")


def run(request: Json, held: List[int]) -> int:
    launch = Launch(request["keeper"]["run_dir"], request["keeper"]["launch"])
    os.makedirs(launch.logs, exist_ok=True)
    folder.write(launch.plan, request["plan"])
    tokens.issue(launch, tokens.DEFAULT_NAME, request["token"].encode())
    with _start_keeper(request, held) as keeper:
        keeper.wait()
    # Any other status makes mpirun end the other hosts, which is right if they have no verdict.
    reports = (state.read(launch.report(name)) or {} for name in request["relayed"])
    is_known = state.read(launch.verdict) and all(each.get("has_verdict") for each in reports)
    return 0 if is_known else 1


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
        sys.exit("{}: cannot write: {}".format(request["host"], error))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
