"""Users' text files, with what is wrong with them as findings."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainops.errors import InputError
from trainops.paths import shown
from trainops_files import text


def read_text(path: Path) -> str:
    """A configuration file's text, with no byte-order mark and with Unix line ends."""
    with reading(shown(path)):
        return text.read_text(path)


@contextmanager
def reading(file: object) -> Iterator[None]:
    try:
        yield
    except text.Unreadable as error:
        raise InputError.at(error.place(file), error.problem, error.remedy) from None
