"""The keeper: runs one host's services and supervisors for a run, and holds its secrets.

It does what the kubelet does for pods. The request comes on standard input, as one line of JSON,
because it holds secrets. If it says `tied`, the keeper exits when that input ends.
"""

import contextlib
import json
import os
import select
import shutil
import signal
import subprocess
import sys
from typing import Dict, List

from trainops_supervisor import output, state, tree
from trainops_supervisor.folder import Json, Launch
from trainops_supervisor.services import Service, ServiceError


class Keeper:
    def __init__(self, request: Json) -> None:
        self.request = request
        self.launch = Launch(request["run_dir"], request["launch"])
        self.services: List[Service] = []
        self.supervisors: Dict[str, "subprocess.Popen[bytes]"] = {}
        self.is_shutting_down = False
        plan = state.read(self.launch.plan, state.PLAN)
        self._lead = plan["replicas"][0]["name"] if plan else None

    def run(self) -> None:
        tree.adopt_orphans()
        signal.signal(signal.SIGTERM, self._shut_down)
        with contextlib.ExitStack() as stack:
            stack.callback(tree.kill_all, tree.descendants)
            stack.callback(shutil.rmtree, self.request["secrets_dir"], ignore_errors=True)
            self._write_secrets()
            for spec in self.request["services"]:
                log = stack.enter_context(open(self.launch.log("service-" + spec["name"]), "ab"))
                self.services.append(Service(spec, log))
                stack.callback(self.services[-1].stop)
                self.services[-1].start()
            for service in self.services:
                service.wait_until_ready()
            for name in self.request["replicas"]:
                self._start(name)
            while self.supervisors:
                self._pause()
                self._poll()

    def _pause(self) -> None:
        watched = [sys.stdin] if self.request.get("tied") and not self.is_shutting_down else []
        if select.select(watched, [], [], 0.2)[0]:
            self._shut_down()

    def _write_secrets(self) -> None:
        directory = self.request["secrets_dir"]
        os.mkdir(directory, 0o700)
        for name, text in self.request["secret_files"].items():
            descriptor = os.open(os.path.join(directory, name), os.O_WRONLY | os.O_CREAT, 0o600)
            with open(descriptor, "w", encoding="utf-8") as file:
                file.write(text)

    def _start(self, name: str) -> None:
        launch = self.launch
        self.supervisors[name] = subprocess.Popen(
            [sys.executable, "-m", "trainops_supervisor", launch.run_dir, str(launch.number), name],
            env={**os.environ, output.SECRETS_VARIABLE: self.request["secrets_dir"]},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            pass_fds=self.request["pass_fds"],
            preexec_fn=tree.on_parent_death(signal.SIGTERM),
        )

    def _poll(self) -> None:
        for service in self.services:
            service.keep_alive()
        for name, process in list(self.supervisors.items()):
            if process.poll() is None:
                continue
            del self.supervisors[name]
            # After the verdict, only the lead has work left.
            has_verdict = state.read(self.launch.verdict, state.VERDICT) is not None
            is_done = state.is_over(self.launch) or (has_verdict and name != self._lead)
            if self.is_shutting_down or is_done:
                continue
            self._kill_orphans()
            if process.returncode < 0 or process.returncode > 128:
                self._start(name)
            else:  # A supervisor that failed by itself would only fail again.
                self._shut_down()

    def _kill_orphans(self) -> None:
        kept = [*self.supervisors.values(), *(service.process for service in self.services)]
        tree.kill_all(lambda: tree.descendants([process.pid for process in kept if process]))

    def _shut_down(self, *_: object) -> None:
        self.is_shutting_down = True
        for process in self.supervisors.values():
            process.terminate()


if __name__ == "__main__":
    try:
        Keeper(json.loads(sys.stdin.buffer.readline())).run()
    except ServiceError as error:
        sys.exit(str(error))
