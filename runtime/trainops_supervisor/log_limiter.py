"""Keeps a log within its limit, and notices one that grows too fast."""

import os
import time
from typing import Optional

FLOOD_LINES = 100000
FLOOD_SECONDS = 60
SAMPLE_SECONDS = 10
SAMPLE_BYTES = 1000


class LogLimiter:
    def __init__(self, path: str, limit: Optional[int]) -> None:
        self.name = os.path.splitext(os.path.basename(path))[0]
        self.limit = limit
        self.lines = 0
        self.warning: Optional[str] = None
        self.is_full = False
        self._size = os.path.getsize(path) if os.path.exists(path) else 0
        self._window = (time.monotonic(), 0)
        self._sampled = 0.0

    def admit(self, data: bytes) -> bytes:
        """Return what to write of these lines: all of them, or a sample once the log is full."""
        now = time.monotonic()
        if now > self._window[0] + FLOOD_SECONDS:
            self._window = (now, self.lines)
        self.lines += data.count(b"\n") or 1
        self._size += len(data)
        if self.limit and self._size > self.limit:
            self.warning = "{}'s log has reached its {:.3g} MiB, so only samples are kept".format(
                self.name, self.limit / 2**20
            )
            notice = "" if self.is_full else "trainops: {}\n".format(self.warning)
            self.is_full = True
            return notice.encode() + self._sample(data, now)
        if self.lines - self._window[1] > FLOOD_LINES:
            self.warning = "{} floods its log, with over {:,} lines a minute".format(
                self.name, FLOOD_LINES
            )
        return data

    def _sample(self, data: bytes, now: float) -> bytes:
        if self._sampled and now < self._sampled + SAMPLE_SECONDS:
            return b""
        self._sampled = now
        return data.splitlines()[-1][:SAMPLE_BYTES] + b"\n"
