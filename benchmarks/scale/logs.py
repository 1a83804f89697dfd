"""A log of 5 GB against one of 500 MB, which a job prints as fast as it can."""

import json
import sys
from collections.abc import Iterator

from benchmarks.figure import Figure, sized
from benchmarks.scale.site import FLAT, LINEAR, Site, growth

SIZES = sized((500 * 10**6, 5 * 10**9), (10**6, 10**7))
# Lines of 100 bytes, of which one in a thousand reports a loss.
SCRIPT = """
import json, os, sys
chatter = (b"I reader.py:120] read a batch of rows".ljust(99, b".") + b"\\n") * 999
for step in range({size} // 100_000):
    report = f"I train.py:88] step = {{step}}, loss = {{1 / (1 + step):.6f}} ".ljust(99, ".")
    sys.stdout.buffer.write(chatter + report.encode() + b"\\n")
peak = open(f"/proc/{{os.getppid()}}/status").read().split("VmHWM:")[1].split()[0]
os.chdir(os.environ["TRAINOPS_OUTPUT_DIR"])
print(json.dumps({{"supervisor_kib": int(peak)}}), file=open("metrics.json", "w"))
print(1, file=open("model", "w"))
"""
COMMANDS = {
    ("logs", "last"): LINEAR,
    ("logs", "last", "--tail=100"): FLAT,
    ("status", "last"): FLAT,
    ("report", "last"): LINEAR,
}


def measure() -> Iterator[Figure]:
    with Site(SIZES[0]) as usual, Site(SIZES[1]) as large:
        sites = (usual, large)
        for site in sites:
            site.job(SCRIPT.format(size=site.size))
            site.this_machine("here", trainops_log_limit="6Gi")
        costs = [site.cost("here", "deploy", rounds=1) for site in sites]
        yield from growth("`deploy` of a job that logs 5 GB, against 500 MB", costs, LINEAR, FLAT)
        small, big = map(_supervisors_peak, sites)
        yield Figure("  its supervisor's peak memory", big, small, "MiB", FLAT)
        for words, target in COMMANDS.items():
            costs = [site.cost("here", *words, rounds=1) for site in sites]
            name = f"`{' '.join(words)}` with 5 GB, against 500 MB"
            yield from growth(name, costs, target, FLAT)


def _supervisors_peak(site: Site) -> float:
    [log] = site.home.glob("here/runs/*/logs/chief-0.log")
    if log.stat().st_size != site.size:
        sys.exit(f"the log has {log.stat().st_size} of {site.size} bytes")
    metrics = json.loads(site.invoke("here", "status", "last", "--json"))["metrics"]
    return float(metrics["supervisor_kib"] / 1024)
