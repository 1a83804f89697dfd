"""Errors for people: each names a place, a cause and the next step."""

import errno
from contextlib import contextmanager
from typing import Iterator, List

NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


class PartsError(Exception):
    def __init__(self, where: str, problem: str, remedy: str) -> None:
        super().__init__(where, problem, remedy)
        self.where = where
        self.problem = problem
        self.remedy = remedy

    def __str__(self) -> str:
        return f"{self.where}: {self.problem}\n  {self.remedy}"


class RefusedError(PartsError):
    """The request is invalid. Nothing was changed."""


@contextmanager
def explained(place: str, size: int = 0) -> Iterator[None]:
    """Turn an OSError into a PartsError at its file, or at `place`. `size` is what must fit."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or str(error)
        if error.errno in NO_ROOM:
            raise PartsError(
                place,
                f"there is no room for {size:,} bytes ({cause})",
                "Free some space or choose another disk, and run the command again.",
            ) from error
        remedy = "Fix that, and run the command again."
        raise PartsError(str(error.filename or place), cause, remedy) from error


def first_few(items: List[str], separator: str = ", ") -> str:
    more = [f"and {len(items) - 20:,} more"] if len(items) > 20 else []
    return separator.join(items[:20] + more)
