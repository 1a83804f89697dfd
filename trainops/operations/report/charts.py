"""Curves as the coordinates of SVG charts, one for each metric."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from trainops.operations.report.tables import number
from trainops.runs.curves import Curve, Curves, Point

LARGEST = 1e150
"""Anything larger counts as infinite, so that no arithmetic here overflows."""
LOG_RATIO = 100
DASHES = ("none", "6 4", "2 3", "9 3 2 3")
HEADLINE = re.compile(r"(?i)loss|acc|auc|error|precision|recall|\bm?ap\b")


class Frame(NamedTuple):
    width: int = 480
    height: int = 240
    left: int = 56
    right: int = 462
    top: int = 10
    bottom: int = 214


FRAME = Frame()


class Tick(NamedTuple):
    at: float
    text: str


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: int
    end: int
    marks: list[float]
    is_log: bool = False

    def at(self, value: float) -> float:
        share = ((math.log10(value) if self.is_log else value) - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(self.at(mark), _tick_text(mark)) for mark in self.marks]


@dataclass(frozen=True)
class Line:
    run: int
    source: str
    colour: int
    dash: str
    path: str
    dots: list[tuple[float, float]]
    """Its last point, and any that has no neighbour to be joined to."""
    breaks: list[float]
    """Where it is NaN or infinite."""
    last: str
    is_point: bool


@dataclass(frozen=True)
class Chart:
    title: str
    axis: str
    x: Scale
    y: Scale
    lines: list[Line]

    @property
    def is_curve(self) -> bool:
        return not all(line.is_point for line in self.lines)


def charts(runs: Sequence[Curves]) -> list[Chart]:
    """Make a chart for each metric: losses and scores first, and single points last."""
    groups: dict[tuple[str, str], list[tuple[int, Curve]]] = {}
    for run, curves in enumerate(runs):
        for curve in curves:
            groups.setdefault((curve.metric, curve.axis), []).append((run, curve))

    def rank(chart: Chart) -> tuple[bool, bool, bool, int]:
        title = chart.title
        return not chart.is_curve, not HEADLINE.search(title), title != "loss", title.count("/")

    return sorted((_chart(*key, group, len(runs) > 1) for key, group in groups.items()), key=rank)


def _chart(title: str, axis: str, curves: list[tuple[int, Curve]], is_comparison: bool) -> Chart:
    points = [point for _, curve in curves for point in curve.points]
    x = _steps([point.step for point in points])
    y = _values([point.value for point in points if _is_drawn(point)] or [0.0, 1.0])
    # The fullest curve is the training's, and gets the solid line.
    by_length = sorted(curves, key=lambda pair: -len(pair[1].points))
    sources = list(dict.fromkeys(curve.source for _, curve in by_length))
    lines = []
    for run, curve in sorted(curves, key=lambda pair: (pair[0], sources.index(pair[1].source))):
        place = sources.index(curve.source)
        pieces = [[(x.at(p.step), y.at(p.value)) for p in piece] for piece in _pieces(curve)]
        lines.append(
            Line(
                run=run,
                source=curve.source if len(sources) > 1 else "",
                colour=run if is_comparison else place,
                dash=DASHES[place % len(DASHES) if is_comparison else 0],
                path="".join("M" + " ".join(f"{a:g},{b:g}" for a, b in piece) for piece in pieces),
                dots=[piece[-1] for piece in pieces if len(piece) == 1 or piece is pieces[-1]],
                breaks=sorted({x.at(p.step) for p in curve.points if not _is_drawn(p)}),
                last=number(curve.points[-1].value),
                is_point=len(curve.points) == 1,
            )
        )
    return Chart(title, axis, x, y, lines)


def _is_drawn(point: Point) -> bool:
    return abs(point.value) < LARGEST


def _pieces(curve: Curve) -> list[list[Point]]:
    pieces: list[list[Point]] = [[]]
    for point in curve.points:
        if _is_drawn(point):
            pieces[-1].append(point)
        else:
            pieces.append([])
    return [piece for piece in pieces if piece]


def _steps(steps: list[float]) -> Scale:
    low, high = _widened(min(steps), max(steps), 1)
    low = 0 if 0 < low < high / 5 else low
    gap = max(1, _round_gap(high - low))
    marks = [gap * n for n in range(math.ceil(low / gap), math.floor(high / gap) + 1)]
    return Scale(low, high, FRAME.left, FRAME.right, marks)


def _values(values: list[float]) -> Scale:
    low, high = min(values), max(values)
    if low > 1 / LARGEST and high / low > LOG_RATIO:
        first, last = math.floor(math.log10(low)), math.ceil(math.log10(high))
        marks = [10.0**n for n in range(first, last + 1, math.ceil((last - first) / 6))]
        return Scale(first, last, FRAME.bottom, FRAME.top, marks, is_log=True)
    low, high = _widened(low, high, abs(high) / 10 if abs(high) > 1 / LARGEST else 1)
    gap = _round_gap(high - low)
    marks = [gap * n for n in range(math.floor(low / gap), math.ceil(high / gap) + 1)]
    return Scale(marks[0], marks[-1], FRAME.bottom, FRAME.top, marks)


def _widened(low: float, high: float, margin: float) -> tuple[float, float]:
    """Widen a range until a tick's six digits can tell its ends apart."""
    if high - low > max(abs(high) * 1e-4, 1 / LARGEST):
        return low, high
    margin = max(margin, abs(high) * 1e-4)
    return low - margin, high + margin


def _round_gap(span: float) -> float:
    """1, 2 or 5 times a power of ten, which cuts the span into six parts at most."""
    power = 10.0 ** math.floor(math.log10(span / 6))
    return next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 6 >= span)


def _tick_text(value: float) -> str:
    for size, letter in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if max(size, 1e4) <= abs(value) < size * 1000:
            return f"{value / size:g}{letter}"
    return f"{value:g}"
