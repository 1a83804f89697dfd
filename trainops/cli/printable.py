"""Text from a job, made safe for the terminal."""

import re

COLOUR = r"\x1b\[(?!(?:\d;)*8[;m])[0-9;]*m"
"""Colours and styles, but for 8, which hides text."""
# What a progress bar redraws itself with. It is dropped, since each drawing gets a line.
REDRAWING = re.compile(r"\x1b\[[0-9]*[AK]|\x1b\[\?25[hl]|\x08+")
# With those that turn text around, and the bytes of a name that is not UTF-8.
CONTROL = re.compile(
    rf"(?!{COLOUR})[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]"
)
COLOURED_LINE = re.compile(r"\x1b.*")


def printable(text: str) -> str:
    """Show control codes as text, such as `\\x1b`. Colours stay, and end with their line."""
    if text.isascii() and text.replace("\n", " ").isprintable():
        return text
    text = CONTROL.sub(
        lambda code: ascii(code[0])[1:-1].replace("udc", "x"), REDRAWING.sub("", text)
    )
    return COLOURED_LINE.sub("\\g<0>\x1b[0m", text)


def one_line(text: str) -> str:
    """As `printable`, for a name or a table's cell: with no colour, and on one line."""
    return printable(re.sub(COLOUR, "", text)).replace("\n", "\\n").replace("\t", "\\t")
