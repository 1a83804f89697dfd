"""Speed and scaling efficiency across sizes, beside the runbook's figures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainops import templates

RUNBOOK = {1: 600.0, 4: 2000.0, 8: 4000.0}
"""Images per second on that many Ascend 910 cards. The runbook itself gives no unit."""
PANEL_HEIGHT = 220
GROUP_WIDTH = 110


@dataclass(frozen=True)
class Row:
    hardware: str
    ranks: int
    images_per_second: float | None
    efficiency: float | None
    """The speed of one rank, against that in the smallest size."""
    runbook_images_per_second: float | None
    runbook_efficiency: float | None


def compare(ranks: Mapping[str, int], speeds: Mapping[str, float | None]) -> list[Row]:
    """Return a row for each size. Both mappings are by size, such as `8p`."""
    measured = {size: speed for size, speed in speeds.items() if speed}
    base = min(measured, key=ranks.__getitem__, default=None)
    rows = []
    for size, speed in speeds.items():
        theirs = None if size == "cluster" else RUNBOOK.get(ranks[size])
        own = speed / ranks[size] / (measured[base] / ranks[base]) if speed and base else None
        their_own = theirs and theirs / ranks[size] / RUNBOOK[1]
        rows.append(Row(size, ranks[size], speed, own, theirs, their_own))
    return rows


def plot(rows: Sequence[Row]) -> str:
    """Draw two panels of paired bars, as SVG."""
    speeds = [(row.images_per_second, row.runbook_images_per_second) for row in rows]
    efficiencies = [(row.efficiency, row.runbook_efficiency) for row in rows]
    width = max(GROUP_WIDTH * len(rows), 220)
    panels = [
        {"title": title, "x": 20 + number * (width + 40), "groups": _groups(rows, pairs, form)}
        for number, (title, pairs, form) in enumerate(
            [
                ("Images per second", speeds, "{:,.0f}"),
                ("Scaling efficiency", efficiencies, "{:.0%}"),
            ]
        )
    ]
    return templates.render(
        "trainops/operations/benchmark/scaling.svg.j2",
        panels=panels,
        panel_width=width,
        width=2 * width + 80,
    )


def _groups(
    rows: Sequence[Row], pairs: Sequence[tuple[float | None, float | None]], form: str
) -> list[dict[str, object]]:
    top = max((value for pair in pairs for value in pair if value), default=1)
    return [
        {
            "x": number * GROUP_WIDTH + GROUP_WIDTH // 2,
            "label": row.hardware,
            "bars": [
                {
                    "x": x,
                    "kind": kind,
                    "height": round(PANEL_HEIGHT * v / top, 1),
                    "text": form.format(v),
                }
                for x, kind, v in zip((-21, 21), ("measured", "runbook"), pair, strict=True)
                if v
            ],
        }
        for number, (row, pair) in enumerate(zip(rows, pairs, strict=True))
    ]
