"""A stop and a verdict over kernel NFS, against polling for their files. Needs root."""

import json
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.figure import Figure, sized
from tests.kernel import disks, nfs
from tests.kernel.guest import Guest, boot
from tests.kernel.network import Network
from trainops.lab import parts

SCRIPT = 'trap \': >"stopped-$ME"; exit\' TERM; : >"began-$ME"; sleep 900 & wait'


def measure() -> list[Figure]:
    if missing := parts.missing_system_packages():
        parts.install_system_packages(missing)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir="/var/tmp")))
        network = stack.enter_context(closing(Network(folder, folder)))
        network.open()
        nas = Guest(network, "nas", disks.NAS, memory_mib=512)
        clients = [Guest(network, name, disks.CLIENT) for name in ("node1", "node2")]
        boot(nas, *clients)
        for guest, version in zip(clients, ("4.2", "3"), strict=True):
            nfs.prepare(guest, version)
        rounds = [_delays(nas, clients) for _ in range(sized(3, 1))]
        polled_stop, polled_verdict = _polled(nas, *reversed(clients)), _polled(nas, *clients)
    stop, verdict = map(max, zip(*rounds, strict=True))
    return [
        Figure("a stop reaches the last replica", stop, polled_stop, "s", "2 s or less"),
        Figure("a verdict, to the lead's exit", verdict, polled_verdict, "s", "2 s or less"),
    ]


def _delays(nas: Guest, clients: list[Guest]) -> tuple[float, float]:
    """Return how long a stop took, by the server's clock, and a verdict, by the lead's."""
    run, names = nfs.Run(nas, clients * 2, SCRIPT), [f"worker-{n}" for n in range(4)]
    units = run.start_all()
    run.wait_for(*(f"output/began-{name}" for name in names))
    run.stop()
    for unit in units:
        nfs.exit_status(*unit)
    asked, *stopped = run.times("launches/1/stop.json", *(f"output/stopped-{n}" for n in names))
    # The lead exits once every member has answered that it has the verdict.
    lead, unit = units[0]
    ask = f"systemctl show --value --timestamp=us+utc --property=ExecMainExitTimestamp {unit}"
    exited = float(lead.run(f'date +%s.%N --date="$({ask})"'))
    return max(stopped) - asked, exited - json.loads(run.text("launches/1/verdict.json"))["ended"]


def _polled(nas: Guest, writer: Guest, reader: Guest) -> float:
    """How late a loop on one client sees a file that the other makes."""
    run = nfs.Run(nas, [writer], "")
    loop = (
        f"cd {run.dir}; : >data/ready; until [ -e output/file ]; do sleep 0.2; done; : >data/seen"
    )
    reader.run(f"systemd-run sh -c '{loop}'")
    run.wait_for("data/ready")
    writer.run(f"sleep 1; : >{run.dir}/output/file")
    run.wait_for("data/seen")
    made, seen = run.times("output/file", "data/seen")
    return float(seen - made)
