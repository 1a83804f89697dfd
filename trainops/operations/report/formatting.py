"""Numbers as the page writes them."""

import math


def number(value: float | None) -> str:
    if value is None or math.isnan(value):
        return "NaN"
    if math.isfinite(value) and abs(value) < 1e12 and (value % 1 == 0 or abs(value) >= 1000):
        return f"{value:,.0f}"
    return f"{value:.4g}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {rest} s" if minutes else f"{seconds:.1f} s"
