"""A run's metrics over its steps, from event files or from logs, in bounded memory."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any, Literal, NamedTuple

from trainops.runs import events
from trainops.runs.logs import LogReader
from trainops_supervisor.log_metrics import TERMINAL_CODES, Patterns, marked_lines
from trainops_supervisor.metrics import STEP_NAMES

MOST_POINTS = 1000
MOST_CURVES = 200
STRETCHES = 200
FEW_POINTS = 20

Axis = Literal["step", "log line"]


class Point(NamedTuple):
    step: float
    value: float


@dataclass
class Curve:
    metric: str
    source: str
    """The folder of its event files, or the log that it was read from."""
    axis: Axis = "step"
    points: list[Point] = field(default_factory=list)

    def add(self, step: float, value: float) -> None:
        # A run that resumes goes back to its checkpoint. The points after that are dropped.
        while self.points and self.points[-1].step >= step:
            self.points.pop()
        self.points.append(Point(step, value))
        if len(self.points) > MOST_POINTS:
            self._thin()

    def _thin(self) -> None:
        """Drop points, but keep each stretch's extremes, so that no spike and no NaN is lost."""
        first, *middle, last = self.points
        width = (last.step - first.step) / STRETCHES
        kept = [first]
        for _, group in groupby(middle, lambda point: (point.step - first.step) // width):
            stretch = list(group)
            finite = sorted((p for p in stretch if math.isfinite(p.value)), key=lambda p: p.value)
            broken = [point for point in stretch if not math.isfinite(point.value)]
            kept += sorted({*finite[:1], *finite[-1:], *broken[:1]})
        self.points = [*kept, last]


class Curves:
    def __init__(self) -> None:
        self._curves: dict[tuple[str, str, Axis], Curve] = {}
        self.is_cut = False
        """There were more than MOST_CURVES."""

    def __iter__(self) -> Iterator[Curve]:
        return iter(self._curves.values())

    def __len__(self) -> int:
        return len(self._curves)

    def add(self, metric: str, source: str, axis: Axis, step: float, value: float) -> None:
        key = metric, source, axis
        if key not in self._curves:
            if len(self._curves) == MOST_CURVES:
                self.is_cut = True
                return
            self._curves[key] = Curve(*key)
        self._curves[key].add(step, value)

    @property
    def are_sparse(self) -> bool:
        """Whether every curve is short. An Estimator logs more often than it summarizes."""
        return all(len(curve.points) < FEW_POINTS for curve in self)

    def fill_from(self, logged: "Curves") -> None:
        """Take the other's curve of a metric where it has many more points."""
        for key, curve in logged._curves.items():
            own = {k: c for k, c in self._curves.items() if (k[0], k[2]) == (key[0], key[2])}
            if own and len(curve.points) > 2 * max(len(c.points) for c in own.values()):
                for stub in (
                    k for k, c in own.items() if c.points[-1].step <= curve.points[0].step
                ):
                    del self._curves[stub]
                self._curves[key] = curve


def from_events(root: Path) -> Curves:
    curves = Curves()
    for path in sorted(events.event_files(root), key=lambda path: (events.begun(path), path)):
        source = "/".join(path.parent.relative_to(root).parts)
        for tag, step, value in events.scalars(path):
            curves.add(tag, source, "step", step, value)
    return curves


def from_logs(logs: Path, plan: Mapping[str, Any], is_complete: bool) -> Curves:
    """Read curves from the logs. Where replicas report the same metric, the earlier one wins."""
    curves = Curves()
    patterns = Patterns(plan["metric_patterns"])
    owners: dict[tuple[str, str], str] = {}
    for name in (replica["name"] for replica in plan["replicas"]):
        texts = (text for _, text in LogReader(logs, name).texts(is_complete))
        for number, line in _marked(texts, patterns.markers):
            kind, values = patterns.read(re.sub(TERMINAL_CODES, "", line))
            steps = [values.pop(key) for key in list(values) if key.lower() in STEP_NAMES]
            step = next((step for step in steps if abs(step) < 2**63), None)
            source = f"{name} ({kind})" if kind else name
            for metric, value in values.items():
                if len(owners) <= MOST_CURVES:
                    owners.setdefault((metric, kind), name)
                if owners.get((metric, kind)) != name:
                    continue
                if step is None:
                    curves.add(metric, source, "log line", number, value)
                else:
                    curves.add(metric, source, "step", step, value)
    return curves


def _marked(texts: Iterable[str], markers: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Find the lines that hold a marker, with their line numbers."""
    number = 1
    for text in texts:
        counted = 0
        for start, end in marked_lines(text, markers, "\n"):
            number, counted = number + text.count("\n", counted, start), start
            yield number, text[start:end]
        number += text.count("\n", counted) + 1
