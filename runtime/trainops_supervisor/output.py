"""Write a process's output to its log, masking secrets and reading metrics on the way."""

import collections
import contextlib
import math
import os
import re
import sys
from typing import AnyStr, Deque, Dict, List, Optional, Sequence, Tuple

from trainops_supervisor import folder
from trainops_supervisor.log_limiter import LogLimiter

SECRETS_VARIABLE = "TRAINOPS_SECRETS_DIR"
HIDDEN_FILE = "hidden.json"
STORE_FILE = "store.json"
MASK = b"[hidden]"
LONGEST_LINE = 64 * 1024
LAST_LINES = 15

Metrics = Dict[str, Optional[float]]


def secrets() -> List[str]:
    directory = os.environ.get(SECRETS_VARIABLE)
    listed = folder.read(os.path.join(directory, HIDDEN_FILE)) if directory else None
    return list(listed["values"]) if listed else []


def number(value: float) -> Optional[float]:
    """The value, or None for NaN and infinity, which JSON lacks."""
    return value if math.isfinite(value) else None


def marked_lines(text: AnyStr, markers: Sequence[AnyStr], newline: AnyStr) -> List[Tuple[int, int]]:
    """Where each line that holds a marker starts and ends. The rest are passed over in bulk."""
    ends = {}
    for marker in markers:
        found = text.find(marker)
        while found >= 0:
            end = text.find(newline, found) % (len(text) + 1)  # The last line may have none.
            ends[text.rfind(newline, 0, found) + 1] = end
            found = text.find(marker, end + 1)
    return sorted(ends.items())


class Output:
    def __init__(
        self,
        path: str,
        hidden: Sequence[str],
        patterns: Sequence[folder.Json] = (),
        limit: Optional[int] = None,
    ) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        self.path = path
        self.limiter = LogLimiter(path, limit)
        self.hidden = sorted((text.encode() for text in hidden if text), key=len, reverse=True)
        self.patterns = [(p["marker"].encode(), re.compile(p["pairs"])) for p in patterns]
        self.metrics: Metrics = {}
        self._last: Deque[bytes] = collections.deque(maxlen=LAST_LINES)
        self._pending = b""

    @property
    def last_lines(self) -> List[str]:
        return [line[:500].decode("utf-8", "replace") for line in self._last]

    def feed(self, data: bytes) -> None:
        """Take more output. Only whole lines are logged, as a secret may come in two pieces."""
        data = self._pending + data
        for secret in self.hidden:
            data = data.replace(secret, MASK)
        cut = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
        if len(data) - cut > LONGEST_LINE:
            cut = len(data) - max(map(len, self.hidden), default=0)
        self._pending = data[cut:]
        self._emit(data[:cut])

    def close(self) -> None:
        if self._pending:
            self.feed(b"\n")
        if self.limiter.is_full:
            self._write("\n".join(["trainops: its last lines were", *self.last_lines, ""]).encode())

    def say(self, line: str) -> None:
        self.feed(line.encode("utf-8", "replace") + b"\n")

    def _emit(self, data: bytes) -> None:
        if not data:
            return
        self._write(self.limiter.admit(data))
        if b"\r" in data:
            data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
        last = data.rsplit(b"\n", 2 * LAST_LINES)[-2 * LAST_LINES :]
        self._last.extend(line for line in last if line.strip())
        for start, end in marked_lines(data, [marker for marker, _ in self.patterns], b"\n"):
            self._read_metrics(data[start:end])

    def _write(self, data: bytes) -> None:
        if not data:
            return
        # A full disk or a closed pipe must not block the training on its own output.
        with contextlib.suppress(OSError), open(self.path, "ab") as log:
            log.write(data)
        with contextlib.suppress(OSError):
            sys.stdout.buffer.write(data)
            sys.stdout.buffer.flush()

    def _read_metrics(self, line: bytes) -> None:
        for marker, pairs in self.patterns:
            if marker in line:
                for match in pairs.finditer(line.decode("utf-8", "replace")):
                    with contextlib.suppress(ValueError):
                        self.metrics[match.group("name")] = number(float(match.group("value")))
