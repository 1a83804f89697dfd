"""Clean up a tool's output that came through a terminal, a log or a web page."""

import re

from trainops.errors import InputError

ESCAPES = re.compile(r"\x1b(\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(\x07|\x1b\\)|[()][0-9A-Z])")


def lines_of(text: str) -> list[str]:
    """Split into lines, without colour codes, zero-width marks, or spaces at either end."""
    text = re.sub("[\ufeff\u200b\0]", "", ESCAPES.sub("", text))
    return [re.sub(r"\s", " ", line).strip() for line in re.split(r"\r*\n|\r", text)]


def last_line(text: str) -> str:
    lines = [line for line in lines_of(text) if line]
    return "".join(filter(str.isprintable, lines[-1]))[:200] if lines else "no output"


def fields(text: str, separator: str = ":") -> list[tuple[str, str]]:
    """Every `Key : value` line, in order, with the key in lower case."""
    parts = (line.partition(separator) for line in lines_of(text) if not line.startswith("#"))
    return [(" ".join(key.lower().split()), value.strip()) for key, has, value in parts if has]


def not_understood(where: str, wanted: str, text: str) -> InputError:
    return InputError.at(
        where,
        f"gives no {wanted}: {last_line(text)}",
        "Run the command by hand. If it works, this is a layout that trainops does not know.",
    )
