"""Deploys to the lab, against doing the same with docker and kubectl. Needs root."""

import json
import re
import secrets
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from typing import Any

from benchmarks.figure import ROOT, Figure, sized
from benchmarks.timing import INVOKE, run, seconds
from trainops.lab import layout, services

ROUNDS = sized(5, 1)
KUBECTL = (
    layout.cache() / "bundle/programs/amd64/kubectl",
    f"--kubeconfig={layout.LIVE}/kubeconfig",
    f"--cache-dir={layout.STATE}/kubectl",
    "--namespace=trainops",
)
JOB = "framework: command\nentry: [python, train.py]\noutputs: [model]\n"
SCRIPT = """\
import os
print("first line", {token!r})
open(os.environ.get("TRAINOPS_OUTPUT_DIR", "/tmp") + "/model", "w").write("1")
"""


def measure() -> list[Figure]:
    run(INVOKE, "lab.up")
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder)
        (job / "job.yml").write_text(JOB)
        _edit(job)
        base = json.loads(run(INVOKE, "deploy", "--env=lab", f"--job={job}", "--json"))["image"]
        rounds = [(*_ours(job), _by_hand(job, base), seconds(_ping)) for _ in range(ROUNDS)]
    first_line, stages, by_hand, ping = map(statistics.median, zip(*rounds, strict=True))
    return [
        Figure("A code edit to the first log line", first_line, by_hand, "s", "at most 1.5x"),
        Figure(
            "The hosts and cluster stages, against ansible -m ping", stages, ping, "s", "at most 2x"
        ),
    ]


def _edit(job: Path) -> str:
    token = secrets.token_hex(4)
    (job / "train.py").write_text(SCRIPT.format(token=token))
    return token


def _ours(job: Path) -> tuple[float, float]:
    token, began = _edit(job), time.perf_counter()
    first_line, result = deploy_until(token, f"--job={job}")
    checks = (stage for stage in result["stages"] if stage["name"] in ("hosts", "cluster"))
    return first_line - began, sum(stage["seconds"] for stage in checks)


def deploy_until(pattern: str, *options: str) -> tuple[float, dict[str, Any]]:
    """Deploy. Return the time of the first line that matches, and the run once it has ended."""
    command = [str(INVOKE), "deploy", "--env=lab", "--json", *options]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as deploy:
        next(line for line in deploy.stderr or () if re.search(pattern, line))
        return time.perf_counter(), json.loads(deploy.communicate()[0])


def _by_hand(job: Path, base: str) -> float:
    token, began = _edit(job), time.perf_counter()
    image = f"{layout.REGISTRY}/lab/trainops:by-hand-{token}"
    (job / "Dockerfile").write_text(f"FROM {base}\nCOPY train.py /data/\n")
    services.docker("build", f"--tag={image}", job)
    services.docker("push", image)
    return run_until(token, image, ["python", "/data/train.py"], job) - began


def run_until(token: str, image: str, command: list[str], folder: Path) -> float:
    """Start a Job with kubectl. Return the time at which its log has the token."""
    name = f"by-hand-{token}"
    container = {"name": "train", "image": image, "command": command}
    template = {"spec": {"restartPolicy": "Never", "containers": [container]}}
    manifest = {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}}
    (folder / "job.json").write_text(json.dumps(manifest | {"spec": {"template": template}}))
    run(*KUBECTL, "apply", f"--filename={folder}/job.json")
    logs, began = [*map(str, KUBECTL), "logs", f"job/{name}"], time.perf_counter()
    while token not in subprocess.run(logs, capture_output=True, text=True).stdout:
        # Asking that often would slow a long pull down.
        time.sleep(0.05 if time.perf_counter() < began + 5 else 0.5)
    seen = time.perf_counter()
    run(*KUBECTL, "delete", "job", name)
    return seen


def _ping() -> None:
    ansible = INVOKE.with_name("ansible")
    run(ansible, "--inventory=inventory/lab", "--module-name=ping", "all")
