"""How soon a run over SSH trains again, after a killed rank and a host's power cut. Needs root."""

import json
import shutil
import statistics
import tempfile
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

from benchmarks.figure import Figure, sized
from benchmarks.timing import INVOKE, run
from trainops.lab import layout, power, services

HERE, THERE = layout.NAS / "recovery", "/srv/nas/recovery"
JOB = "framework: command\nentry: [python, stuck.py]\nreplicas: {worker: 2}\nretries: 1\n"
# The worst case: like a rank that hangs in a collective, it ends only by SIGKILL.
SCRIPT = f"""\
import os, signal, time
signal.signal(signal.SIGTERM, signal.SIG_IGN)
open("{THERE}/{{TRAINOPS_ATTEMPT}}-{{TRAINOPS_INDEX}}".format(**os.environ), "w").close()
time.sleep(3600)
"""
PATIENCE_SECONDS = 300


def measure() -> list[Figure]:
    run(INVOKE, "lab.up")
    with tempfile.TemporaryDirectory() as job:
        Path(job, "job.yml").write_text(JOB)
        Path(job, "stuck.py").write_text(SCRIPT)
        killed, lost = (
            statistics.median(_recover(job, fault) for _ in range(sized(3, 1)))
            for fault in (_kill_rank, lambda: power.powered_off("node2"))
        )
    title = "From {} to the next attempt's processes, against the limit"
    return [
        Figure(title.format("a killed rank"), killed, 10, "s", "at most 1x"),
        Figure(title.format("a powered-off host"), lost, 35, "s", "at most 1x"),
    ]


def _kill_rank() -> AbstractContextManager[None]:
    services.docker("exec", "node2", "pkill", "-9", "-f", "stuck.py")
    return nullcontext()


def _recover(job: str, fault: Callable[[], AbstractContextManager[None]]) -> float:
    shutil.rmtree(HERE, ignore_errors=True)
    HERE.mkdir()
    HERE.chmod(0o777)
    # The grace only shortens the last `stop`. A retry has its own, shorter one.
    settings = ("--set=trainops_runner=hosts", "--set=trainops_grace=10s")
    said = run(INVOKE, "deploy", "--env=lab", *settings, f"--job={job}", "--detach", "--json")
    _wait_for_attempt(1)
    began = time.monotonic()
    with fault():
        _wait_for_attempt(2)
        seconds = time.monotonic() - began
    run(INVOKE, "stop", json.loads(said)["id"], "--env=lab")
    return seconds


def _wait_for_attempt(number: int) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while len(list(HERE.glob(f"{number}-*"))) < 2:
        if time.monotonic() > deadline:
            raise SystemExit(f"attempt {number} did not start: see `invoke logs last --env lab`")
        time.sleep(0.02)
