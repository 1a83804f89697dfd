"""Sizes as people write them. Apart from `values`, for commands that cannot wait for pydantic."""

import re
from decimal import Decimal


def bytes_in(text: str) -> int:
    """Parse a size, or return 0. M and MB are powers of 1000, Mi and MiB powers of 1024."""
    match = re.fullmatch(r"(\d{1,18}(?:\.\d*)?|\.\d+)\s*(?:([kmgt])(i?))?b?", text.strip().lower())
    if match is None:
        return 0
    power = "kmgt".index(match[2]) + 1 if match[2] else 0
    return int(Decimal(match[1]) * (1024 if match[3] else 1000) ** power)
