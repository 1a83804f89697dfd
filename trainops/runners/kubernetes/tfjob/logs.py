"""The logs of a TFJob's pods, which no supervisor copies to shared storage."""

import queue
import re
import subprocess
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Self

from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import diagnosis
from trainops.runners.kubernetes.manifests import Object
from trainops.runs.logs import Lines

LAST_LINES_SECONDS = 30
STAMPED = re.compile(r"(\d{4}-\d\d-\d\dT\S+) (.*)")


@dataclass
class _Stream:
    stamp: str = ""
    """The time of the last line that was passed on."""
    reader: threading.Thread | None = None
    process: subprocess.Popen[bytes] | None = None
    is_complete: bool = False
    """It was opened after the pod had ended, so it misses nothing."""

    @property
    def is_open(self) -> bool:
        return self.reader is not None and self.reader.is_alive()


class PodLogs:
    """Follows pods' logs, and opens a stream again after a restart or a lost connection."""

    def __init__(self, kubectl: Kubectl) -> None:
        self.kubectl = kubectl
        self.tails: dict[str, deque[str]] = defaultdict(partial(deque, maxlen=15))
        self.refusal: str | None = None
        self._pods: list[Object] = []
        self._streams: dict[str, _Stream] = defaultdict(_Stream)
        self._lines: queue.Queue[Lines] = queue.Queue(10_000)

    def __enter__(self) -> Self:
        return self

    def attach(self, pods: list[Object]) -> None:
        self._pods = [pod for pod in pods if pod["status"]["phase"] != "Pending"]
        for pod in self._pods:
            stream = self._streams[pod["metadata"]["uid"]]
            if not (stream.is_open or stream.is_complete or self.refusal):
                self._open(stream, pod)

    def read(self, seconds: float) -> Iterator[Lines]:
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while (left := deadline - time.monotonic()) > 0:
                yield self._next(left)

    def rest(self) -> Iterator[Lines]:
        """Yield the remaining lines of pods that have ended. A parameter server's never end."""
        ended = [pod for pod in self._pods if not diagnosis.is_active(pod)]
        streams = [self._streams[pod["metadata"]["uid"]] for pod in ended]
        self.attach(ended)
        deadline = time.monotonic() + LAST_LINES_SECONDS
        while any(stream.is_open for stream in streams) and time.monotonic() < deadline:
            yield from self.read(0.1)
        for _ in range(self._lines.qsize()):
            yield self._next()

    def _next(self, seconds: float | None = None) -> Lines:
        lines = self._lines.get(timeout=seconds)
        self.tails[lines.source].extend(lines.lines)
        return lines

    def _open(self, stream: _Stream, pod: Object) -> None:
        words = ["logs", pod["metadata"]["name"], "--container=tensorflow", "--follow"]
        words += ["--timestamps", *([f"--since-time={stream.stamp}"] if stream.stamp else [])]
        stream.process = subprocess.Popen(
            self.kubectl.command(*words),
            env=self.kubectl.env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        stream.reader = threading.Thread(target=self._pump, args=(stream, pod), daemon=True)
        stream.reader.start()

    def _pump(self, stream: _Stream, pod: Object) -> None:
        process, seen, source = stream.process, stream.stamp, diagnosis.replica_of(pod)
        assert process is not None
        with process:
            for raw in process.stdout or ():
                line = self.kubectl.cluster.environment.hide(raw.decode(errors="replace"))
                if match := STAMPED.match(line):
                    if match[1] > seen:  # --since-time goes back to the whole second.
                        stream.stamp = match[1]
                        self._lines.put(Lines(source, [match[2]]))
                elif "Forbidden" in line:
                    self.refusal = line.strip()
        stream.is_complete = process.returncode == 0 and not diagnosis.is_active(pod)

    def __exit__(self, *_: object) -> None:
        for stream in self._streams.values():
            if stream.process:
                stream.process.kill()
