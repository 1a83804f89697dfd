"""Copy the run's output and logs to the environment's store, in a helper process."""

import os
import signal
import subprocess
import sys
import time
from typing import Optional

from trainops_supervisor import tree
from trainops_supervisor.folder import Json, Launch

NAME = "upload"


class Uploads:
    def __init__(self, launch: Launch, plan: Json) -> None:
        self.launch = launch
        self.interval = plan["upload"]["seconds"]
        self.address = plan["upload"]["address"]
        command = [sys.executable, "-m", "trainops_staging.upload", self.address]
        self._command = [*command, launch.run_dir, plan["output_dir"]]
        # The runtime's folder. In the job's, a file could hide one of our modules.
        self._cwd = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))
        self._helper: Optional["subprocess.Popen[bytes]"] = None
        self._due = time.monotonic() + self.interval

    def poll(self) -> None:
        """Start a background upload if one is due and none is running."""
        if self._helper and self._helper.poll() is not None:
            self._forget()
        if self._helper is None and time.monotonic() > self._due:
            try:
                with open(self.launch.log(NAME), "ab") as log:
                    self._helper = subprocess.Popen(
                        self._command,
                        cwd=self._cwd,
                        stdin=subprocess.DEVNULL,
                        stdout=log,
                        stderr=log,
                        preexec_fn=tree.on_parent_death(signal.SIGKILL),
                    )
                tree.spared.add(self._helper.pid)
            except OSError:  # As on a full disk. The training matters more.
                self._due = time.monotonic() + self.interval

    def last_step(self) -> Json:
        """Kill any background upload, and return the step that finishes what it began."""
        if self._helper:
            self._helper.kill()
            self._helper.wait()
            self._forget()
        self._due = float("inf")
        return {"name": NAME, "command": [*self._command, "--last"], "work_dir": self._cwd}

    def mirror_step(self, root: str, job: str) -> Json:
        """Return the step that copies `current/<job>` to the store."""
        top = self.address.rpartition("/runs/")[0]
        command = [sys.executable, "-m", "trainops_staging.mirror", top, root, job]
        return {"name": NAME, "command": command, "work_dir": self._cwd}

    def _forget(self) -> None:
        tree.spared.clear()
        self._helper, self._due = None, time.monotonic() + self.interval
