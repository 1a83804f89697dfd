"""Two ways of doing one thing, timed in turn so that both meet the same load."""

import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.figure import ROOT, sized

INVOKE = Path(sys.executable).with_name("invoke")
# A child's peak memory starts from its parent's, so a small process stands between.
METER = """
import collections, resource, subprocess, sys, time
began = time.perf_counter()
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
last = collections.deque(iter(lambda: child.stderr.read(1 << 16), b""), maxlen=2)
status = child.wait()
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
sys.stderr.buffer.writelines(last)
sys.exit(status)
"""


class Cost(NamedTuple):
    seconds: float
    peak: float
    """MiB, in the command or in the largest of the children that it waited for."""


def medians(
    ours: Callable[[], object], baseline: Callable[[], object], rounds: int
) -> tuple[float, float]:
    """Median seconds of each, after one round that warms the caches."""
    pairs = [(seconds(ours), seconds(baseline)) for _ in range(sized(rounds, 1) + 1)][1:]
    return statistics.median(p[0] for p in pairs), statistics.median(p[1] for p in pairs)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def cost(*command: object, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> Cost:
    return Cost(*map(float, run(sys.executable, "-c", METER, *command, env=env, cwd=cwd).split()))


def run(*command: object, env: Mapping[str, str] | None = None, cwd: Path = ROOT) -> str:
    done = subprocess.run(
        [str(word) for word in command], env=env, cwd=cwd, capture_output=True, text=True
    )
    if done.returncode != 0:
        sys.exit(f"{command} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return done.stdout
