"""A warm deploy of the example, against typing the commands of its plan."""

import os
import tempfile
from pathlib import Path

from benchmarks.figure import ROOT, Figure, example_python
from benchmarks.timing import INVOKE, medians, run
from trainops.frameworks import make_plan
from trainops.operations.target import Target, open_target
from trainops.plan import Layout
from trainops.runs import services
from trainops.runs.secrets import secret_files, secret_variables


def measure() -> list[Figure]:
    with tempfile.TemporaryDirectory() as home:
        os.environ["TRAINOPS_HOME"] = home
        target = open_target("local", "easyrec")
        ours, by_hand = medians(lambda: run(INVOKE, "deploy"), lambda: _by_hand(target), rounds=5)
        del os.environ["TRAINOPS_HOME"]
    name = f"warm deploy against the same commands by hand ({ours - by_hand:+.1f} s)"
    return [Figure(name, ours, by_hand, "s", "at most 4 s more")]


def _by_hand(target: Target) -> None:
    job = target.job
    with tempfile.TemporaryDirectory() as work, services.running(target.environment) as environment:
        for name, text in secret_files(environment).items():
            Path(work, name).write_text(text)
        Path(work, "output").mkdir()
        python, addresses = str(example_python()), {"chief": ["127.0.0.1:1"]}
        plan = make_plan(
            job, Layout("run", python, str(job.folder), work, f"{work}/output", addresses)
        )
        env = {**os.environ, **plan.env, **secret_variables(environment, work)}
        env["PYTHONPATH"] = str(ROOT / "runtime")
        for group in (plan.opening, plan.replicas, plan.closing):
            for process in group:
                run(*process.command, env=env, cwd=job.folder)
