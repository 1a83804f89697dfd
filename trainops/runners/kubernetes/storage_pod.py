"""A view of shared storage, through a small pod that lasts as long as the command.

`kubectl logs` loses lines of a fast log, and all of a pod that is gone. The copy on the volume
loses none, and this reads it with no rights beyond the namespace.
"""

import json
import secrets
import select
import subprocess
import tarfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from importlib import resources
from pathlib import Path
from typing import Any

from trainops.errors import ConnectionLost, Finding, StageError
from trainops.remote import archives
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import diagnosis, manifests
from trainops.runs.reasons import REMEDIES

STORAGE_POD_LABEL = "trainops/window"
AGENT = ["python", "-c", (resources.files("trainops_supervisor") / "agent.py").read_text()]
START_SECONDS = 15 * 60
REPLY_SECONDS = 60
BEAT_SECONDS = 10


class AgentError(Exception):
    """The agent was reached, and could not do it."""


class StoragePod:
    def __init__(self, kubectl: Kubectl, image: str) -> None:
        self.kubectl = kubectl
        self.image = image
        self._pod: str | None = None
        self._is_running = False
        self._agent: subprocess.Popen[bytes] | None = None
        self._saying = threading.Lock()

    def manifest(self) -> manifests.Object:
        """For the caller to create. Otherwise the first request does."""
        cluster = self.kubectl.cluster
        self._pod = f"trainops-window-{secrets.token_hex(4)}"
        size = {
            "requests": {"cpu": "10m", "memory": "64Mi"},
            "limits": {"cpu": "1", "memory": "1Gi"},
        }
        pod = manifests.pod(
            cluster, self.image, [*AGENT, "wait"], {STORAGE_POD_LABEL: "open"}, resources=size
        )
        pod = manifests.merge(pod, cluster.settings.trainops_pod_patch)
        pod["metadata"]["name"] = self._pod
        pod["spec"]["terminationGracePeriodSeconds"] = 1
        pod["spec"]["containers"][0]["env"].append({"name": "COMMON_IO_TIMEOUT", "value": "10"})
        return {"apiVersion": "v1", "kind": "Pod", **pod}

    @property
    def is_open(self) -> bool:
        return self._pod is not None

    def ask(self, do: str, **request: object) -> dict[str, Any]:
        agent = self._serving()
        assert agent.stdout is not None
        with suppress(OSError, ValueError):
            self._say(agent, json.dumps({"do": do, **request}))
            if select.select([agent.stdout], [], [], REPLY_SECONDS)[0]:
                reply = dict(json.loads(agent.stdout.readline()))
                if "error" in reply:
                    raise AgentError(self.kubectl.cluster.environment.hide(reply["error"]))
                return reply
        self.close()
        raise _lost()

    def download(self, folder: str, target: Path) -> None:
        with self._exec("pack", folder) as agent:
            try:
                archives.unpack(agent.stdout, target)
            except tarfile.TarError as error:
                raise _lost() from error
            agent.communicate()
        if agent.returncode != 0:
            raise _lost()

    def upload(self, files: Mapping[str, Path], folder: str) -> None:
        with self._exec("unpack", folder) as agent:
            with (
                suppress(BrokenPipeError),
                tarfile.open(fileobj=agent.stdin, mode="w|", dereference=True) as tar,
            ):
                for name, path in files.items():
                    tar.add(path, name)
            agent.communicate()
        if agent.returncode != 0:
            raise StageError.at(
                folder, "could not be written", "Check that shared storage has room."
            )

    def close(self) -> None:
        agent, pod = self._agent, self._pod
        self._agent, self._pod, self._is_running = None, None, False
        if agent:
            agent.kill()
            with suppress(OSError, ValueError):
                agent.communicate()
        if pod:
            self.kubectl.attempt("delete", "pod", pod, "--force", "--request-timeout=5s")

    def python(self, *words: str) -> subprocess.Popen[bytes]:
        """Run the image's Python in the pod, which a serving agent keeps alive meanwhile."""
        self._serving()
        # Not from the job's folder, where a file could hide a module.
        return self._start("sh", "-c", 'cd / && exec python "$@"', "sh", *words)

    def _serving(self) -> subprocess.Popen[bytes]:
        if self._agent is None:
            self._agent = self._exec("serve")
            threading.Thread(target=self._beat, args=(self._agent,), daemon=True).start()
        return self._agent

    def _beat(self, agent: subprocess.Popen[bytes]) -> None:
        """Without a line now and then, the pod ends."""
        with suppress(OSError, ValueError):
            while self._agent is agent:
                self._say(agent, "")
                time.sleep(BEAT_SECONDS)

    def _say(self, agent: subprocess.Popen[bytes], line: str) -> None:
        assert agent.stdin is not None
        with self._saying:
            agent.stdin.write(line.encode() + b"\n")
            agent.stdin.flush()

    def _exec(self, *words: str) -> subprocess.Popen[bytes]:
        return self._start(*AGENT, *words)

    def _start(self, *words: str) -> subprocess.Popen[bytes]:
        if self._pod is None:
            manifest = json.dumps(self.manifest())
            self.kubectl.run("create", "--filename=-", "--validate=false", stdin=manifest)
        self._wait_until_running()
        return subprocess.Popen(
            self.kubectl.command("exec", "--stdin", str(self._pod), "--", *words),
            env=self.kubectl.env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )

    def _wait_until_running(self) -> None:
        began = time.monotonic()
        while not self._is_running:
            pod = self.kubectl.get("pod", str(self._pod))
            if pod is None or not diagnosis.is_active(pod):
                self.close()
                raise _lost()
            self._is_running = pod["status"]["phase"] == "Running"
            waited = time.monotonic() - began
            about = f"--field-selector=involvedObject.name={self._pod}"
            events = self.kubectl.items("events", about) if waited > 3 else []
            may_wait = self.kubectl.cluster.may_wait_for_room
            for trouble in diagnosis.stuck([pod], events, may_wait):
                if trouble.is_fatal:
                    raise Stuck(trouble)
            if waited > START_SECONDS:
                raise _lost()
            time.sleep(0 if self._is_running else min(0.1 + waited / 10, 2))


class Stuck(StageError):
    """The window's pod cannot start, so a replica's could not either."""

    def __init__(self, trouble: diagnosis.PodProblem) -> None:
        problem = trouble.reason.removeprefix(f"{trouble.source} ")
        super().__init__(Finding("a pod of the job's image", problem, REMEDIES[trouble.code]))


def _lost() -> ConnectionLost:
    return ConnectionLost.at("shared storage", "the pod that reads it was lost", "Try again.")
