"""Clean up a tool's output that came through a terminal, a log or a web page."""

import re
from typing import List

ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-9A-Z])")


def lines_of(text: str) -> List[str]:
    """Split into lines, without colour codes, zero-width marks, or spaces at either end."""
    text = re.sub("[\ufeff\u200b\0]", "", ESCAPES.sub("", text))
    return [re.sub(r"\s", " ", line).strip() for line in re.split(r"\r*\n|\r", text)]


def last_line(text: str) -> str:
    lines = [line for line in lines_of(text) if line]
    return "".join(filter(str.isprintable, lines[-1]))[:200] if lines else "no output"
