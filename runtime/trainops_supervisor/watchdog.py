"""Measure a training's pace, and fail one that has stalled or whose loss is NaN."""

import collections
import contextlib
import os
import time
from typing import Deque, Dict, List, Tuple

from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json
from trainops_supervisor.metrics import STEP_NAMES, is_loss, nan_loss

RATE_SECONDS = 60


class Watchdog:
    """Watches one attempt."""

    def __init__(self, plan: Json) -> None:
        self.plan = plan
        self._steps: Deque[Tuple[float, float]] = collections.deque()
        self._mark: object = None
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
        steps: List[Tuple[float, str, str]] = []
        losses = []
        for name, report in reports.items():
            metrics = {key.lower(): value for key, value in report["metrics"].items()}
            loss = nan_loss(metrics)
            if loss and self.plan.get("stop_on_nan"):
                lines = _quoted(report, loss)
                reason = "the loss of {} is NaN or infinite".format(name)
                raise Failure("nan_loss", ": ".join([reason, *lines]), name, lines)
            steps += [(metrics[k], name, k) for k in STEP_NAMES if metrics.get(k) is not None][:1]
            losses += [value for key, value in metrics.items() if is_loss(key)]
        if steps:
            self._note_step(max(steps)[0])
        # A job that counts steps must take them, or change its loss. Others need only show life.
        mark = (steps, losses) if steps else [report.get("lines") for report in reports.values()]
        if mark != self._mark:
            self._mark, self._moved = mark, time.monotonic()
        limit = self.plan.get("stall_seconds")
        if not limit or time.monotonic() <= self._moved + limit:
            return
        if steps:
            step, name, key = max(steps)
            reason = "the job stayed at step {:.0f} for {:g} s".format(step, limit)
            raise Failure("no_progress", reason, name, _quoted(reports[name], key))
        if not self._has_written():
            raise Failure("no_progress", "the job wrote nothing for {:g} s".format(limit))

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


def _quoted(report: Json, metric: str) -> List[str]:
    """Return the line that a replica's metric was read from, if it is known."""
    line = (report.get("quotes") or {}).get(metric)
    return [line] if line else []


def _last_change(folder: str) -> float:
    latest = 0.0
    for root, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):
                latest = max(latest, os.path.getmtime(os.path.join(root, name)))
    return latest
