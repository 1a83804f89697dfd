"""Commands that an environment keeps alive beside a task or a run."""

import os
import signal
import socket
import subprocess
import time
from typing import IO, Optional

from trainops_supervisor import tree
from trainops_supervisor.folder import Json

READY_SECONDS = 30
RESTART_SECONDS = 1


class ServiceError(Exception):
    pass


class Service:
    """One service. `spec` has `name`, `command`, `env`, and its loopback `port` or None."""

    def __init__(self, spec: Json, log: IO[bytes]) -> None:
        self.spec = spec
        self.log = log
        self.process: Optional["subprocess.Popen[bytes]"] = None
        self._started = 0.0

    def start(self) -> None:
        self._started = time.monotonic()
        try:
            self.process = subprocess.Popen(
                self.spec["command"],
                env={**os.environ, **self.spec["env"]},
                stdin=subprocess.DEVNULL,
                stdout=self.log,
                stderr=self.log,
                start_new_session=True,
                preexec_fn=tree.on_parent_death(signal.SIGKILL),
            )
        except OSError as error:
            raise self._error("cannot be started: {}".format(error)) from error

    def wait_until_ready(self) -> None:
        while self.process is not None and self.spec["port"] is not None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.spec["port"])) == 0:
                    return
            if self.process.poll() is not None:
                raise self._error("exited with status {}".format(self.process.returncode))
            if time.monotonic() > self._started + READY_SECONDS:
                raise self._error("did not listen within {} s".format(READY_SECONDS))
            time.sleep(0.01)

    def keep_alive(self) -> None:
        has_ended = self.process is not None and self.process.poll() is not None
        if has_ended and time.monotonic() > self._started + RESTART_SECONDS:
            self.start()

    def stop(self) -> None:
        process, self.process = self.process, None
        if process is not None and process.poll() is None:
            tree.send([-process.pid], signal.SIGTERM)
            try:
                process.wait(5)
            except subprocess.TimeoutExpired:
                tree.send([-process.pid], signal.SIGKILL)
                process.wait()

    def _error(self, problem: str) -> ServiceError:
        return ServiceError("service {} {}".format(self.spec["name"], problem))
