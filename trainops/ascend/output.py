"""What the parsers of the vendor's tools share."""

from trainops.errors import InputError
from trainops_files.tool_output import last_line as last_line
from trainops_files.tool_output import lines_of as lines_of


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
