"""Measure a training's pace, and fail one that has stalled or whose loss is NaN."""

import collections
import contextlib
import os
import time
from typing import Deque, Dict, Optional, Tuple

from trainops_supervisor.folder import Json
from trainops_supervisor.judge import Failure

STEP_NAMES = ("step", "global_step")
RATE_SECONDS = 60


class Watchdog:
    """Watches one attempt."""

    def __init__(self, plan: Json) -> None:
        self.plan = plan
        self._steps: Deque[Tuple[float, float]] = collections.deque()
        self._mark: Optional[float] = None
        self._written = _last_change(plan["output_dir"]) if plan.get("stall_seconds") else 0
        self._moved = time.monotonic()

    @property
    def pace(self) -> Json:
        if not self._steps:
            return {}
        (began, first), (ended, last) = self._steps[0], self._steps[-1]
        return {
            "step": int(last),
            "rate": (last - first) / (ended - began) if last > first else None,
        }

    def check(self, reports: Dict[str, Json]) -> None:
        """Raise a Failure if this attempt's reports show a NaN loss or a stall."""
        steps = []
        for name, report in reports.items():
            metrics = {key.lower(): value for key, value in report["metrics"].items()}
            if self.plan.get("stop_on_nan") and metrics.get("loss", 0) is None:
                raise Failure("nan_loss", "the loss of {} is NaN or infinite".format(name), name)
            steps += [metrics[key] for key in STEP_NAMES if metrics.get(key) is not None][:1]
        if steps:
            self._note_step(max(steps))
        # A job that counts its steps must take them. Any other only has to show life.
        mark = sum(steps) if steps else sum(report.get("lines", 0) for report in reports.values())
        if mark != self._mark:
            self._mark, self._moved = mark, time.monotonic()
        limit = self.plan.get("stall_seconds")
        if limit and time.monotonic() > self._moved + limit and (steps or not self._has_written()):
            what = "stayed at step {:.0f}".format(max(steps)) if steps else "wrote nothing"
            raise Failure("no_progress", "the job {} for {:g} s".format(what, limit))

    def _note_step(self, step: float) -> None:
        if self._steps and step < self._steps[-1][1]:
            self._steps.clear()
        if not self._steps or step > self._steps[-1][1]:
            self._steps.append((time.monotonic(), step))
        while len(self._steps) > 2 and self._steps[1][0] < time.monotonic() - RATE_SECONDS:
            self._steps.popleft()

    def _has_written(self) -> bool:
        before, self._written = self._written, _last_change(self.plan["output_dir"])
        if self._written != before:
            self._moved = time.monotonic()
        return self._written != before


def _last_change(folder: str) -> float:
    latest = 0.0
    for root, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                latest = max(latest, os.path.getmtime(os.path.join(root, name)))
    return latest
