"""Real supervisors of one launch, started one by one as a kubelet would start them."""

import os
import subprocess
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from tests.conftest import ROOT, wait_for
from trainops.plan import LOOPBACK, Plan, Replica
from trainops_supervisor import agent, folder, state

IMPATIENT = """
import runpy, sys
from trainops_supervisor import relay
relay.SILENCE_SECONDS = float(sys.argv.pop(1))
runpy.run_module("trainops_supervisor", run_name="__main__")
"""
UNTIL_GO = 'echo >>"starts-$ME"; until [ -e go ]; do sleep 0.05; done; echo weights >model'
"""Each start adds a line to a file of the replica's own."""


def plan_of(script, output, count=3, **keys):
    """Workers that each run a shell script in the output folder, with their name in $ME."""
    replicas = [
        Replica("worker", n, ["sh", "-c", script], {"ME": f"worker-{n}"}) for n in range(count)
    ]
    return Plan(replicas, str(output), str(output), outputs=[["model"]], **keys)


class Supervisors(ExitStack):
    def __init__(self, top, script=UNTIL_GO, silence=60, **keys):
        super().__init__()
        self.top, self.silence, self.processes = top, silence, {}
        self.launch = folder.Launch(str(top / "runs/run"), 1)
        self.output = top / "runs/run/output"
        token = agent.prepare_launch(self.launch.run_dir, 1)
        self.plan = plan_of(script, self.output, **{"channel": LOOPBACK, **keys})
        self.plan = replace(self.plan, token_file=token)
        self.plan_file = top / "plan.json"
        folder.write(str(self.plan_file), self.plan.as_json())

    def start(self, *names, run_dir=None, before=()):
        """`before` is a command that runs the supervisor."""
        for name in names or (replica.name for replica in self.plan.replicas):
            command = [*before, sys.executable, "-c", IMPATIENT, self.silence]
            command += [f"--plan={self.plan_file}", run_dir or self.launch.run_dir, 1, name]
            process = subprocess.Popen(
                list(map(str, command)),
                env={"PATH": os.defpath, "PYTHONPATH": str(ROOT / "runtime")},
                stdout=subprocess.DEVNULL,
            )
            self.processes[name] = self.enter_context(process)
            self.callback(process.kill)
        return process

    def starts(self):
        """How often each replica's command has been started."""
        paths = (self.output / f"starts-{replica.name}" for replica in self.plan.replicas)
        return [len(path.read_text()) if path.exists() else 0 for path in paths]

    def wait_for_starts(self, count):
        wait_for(lambda: min(self.starts()) == count)

    def hub(self):
        order = wait_for(lambda: (state.read(self.launch.order) or {}).get("hub"))
        return order["host"], order["port"]

    def finish(self):
        (self.output / "go").touch()
        return self.verdict()

    def verdict(self):
        """The code of the failure or `succeeded`, and the attempts, once the lead has exited."""
        self.processes["worker-0"].wait(120)
        verdict = folder.read(self.launch.verdict)
        self.failure = verdict["failure"]
        return (self.failure or {"code": "succeeded"})["code"], verdict["attempts"]

    def log(self, name):
        path = Path(self.launch.log(name))
        return path.read_text() if path.exists() else ""
