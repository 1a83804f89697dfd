"""A project for the `paddle train` of 2016: a config, or the script that trained it."""

import json
import os
import subprocess
import sys
from pathlib import Path

from trainops.config.job import Job
from trainops.errors import Finding
from trainops.frameworks.base import Framework, check_name_is_free
from trainops.frameworks.paddle import Paddle
from trainops.paths import shown
from trainops.plan import Layout, MetricPattern, Plan, Replica

CHECK_SECONDS = 120
TEST_METRICS = MetricPattern(
    " Test samples=", r"(?P<name>cost|classification_error_evaluator)=(?P<value>\S+)"
)
ACCURACY = MetricPattern("trainops: step", r" (?P<name>accuracy) = (?P<value>[^\s,]+)")


class PaddleV1(Framework):
    requirements = Paddle.requirements
    runtime = ("trainops_paddle_v1",)
    module = "paddle"

    def check(self, job: Job) -> list[Finding]:
        findings = check_name_is_free(job, "paddle")
        if len(job.slots()) > 1:
            remedy = "Leave out replicas. trainer_count gives it threads."
            findings.append(Finding(job.where("replicas"), "paddle-v1 is one process", remedy))
        # Training and testing usually share a provider, and so its mistakes.
        return findings + list(dict.fromkeys(_read_project(job)))

    def plan(self, job: Job, layout: Layout) -> Plan:
        ((role, index),) = job.slots()
        command = [layout.python, "-m", "trainops_paddle_v1", *job.entry, *job.arguments(layout)]
        return Plan(
            [Replica(role, index, command)],
            # metrics.json is written after the last pass, which a script's status may hide.
            outputs=[["**/pass-?????"], ["**/pass-*/done"], ["metrics.json"]],
            metric_patterns=[TEST_METRICS, ACCURACY],
        )


def _read_project(job: Job) -> list[Finding]:
    """Check the config and the provider in a subprocess, since they are programs."""
    layout = Layout("RUN", "python", ".", ".", "output", {})
    request = {
        "code": str(job.folder),
        "entry": job.entry[0],
        "arguments": job.arguments(layout),
        "inputs": {job.staged_as(name): str(path) for name, path in job.local_inputs.items()},
        "has_all_data": not (job.store_inputs or job.model_inputs or job.hub_inputs),
    }
    try:
        done = subprocess.run(
            [sys.executable, "-BP", "-m", "trainops_paddle_v1.check"],
            input=json.dumps(request),
            capture_output=True,
            text=True,
            errors="replace",
            timeout=CHECK_SECONDS,
        )
        found = json.loads(done.stdout)
    except (subprocess.TimeoutExpired, ValueError):
        problem = "the config and its provider could not be tried here"
        return [
            Finding(job.where("entry"), problem, "The run checks them as it starts.", "warning")
        ]
    return [Finding(_place(job, file, line), *rest) for file, line, *rest in found]


def _place(job: Job, file: str, line: int) -> str:
    if not file:
        return job.where("args")
    name, _, rest = os.path.normpath(file).partition("/")
    inside = job.local_inputs.get(name)
    path = inside / rest if inside and inside.is_dir() else Path(job.folder, file)
    return shown(os.path.normpath(path)) + (f":{line}" if line else "")
