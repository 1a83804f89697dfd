"""The errors of a transfer. Each names a place, a cause and the next step."""

import errno
from contextlib import contextmanager
from typing import Iterator

AGAIN = "run the command again: it continues from where it stopped."


class StoreError(Exception):
    def __init__(self, where: object, problem: str, remedy: str, code: str = "") -> None:
        super().__init__(str(where), problem, remedy, code)
        self.where = str(where)
        self.problem = problem
        self.remedy = remedy
        self.code = code
        """The store's own name for the error, if it gave one."""

    def __str__(self) -> str:
        return "{}: {}\n  {}".format(self.where, self.problem, self.remedy)


class NotFound(StoreError):
    """There is no such bucket, object, folder or file."""


class Unreachable(StoreError):
    """The store gave no useful answer after every retry."""


class Denied(StoreError):
    """The store refused the keys, or what they asked for."""


class Unsuitable(StoreError):
    """The address, the account and the files do not go together."""


class Changed(StoreError):
    """A file or an object changed while it was read."""


class Corrupt(StoreError):
    """What arrived does not match its checksum."""


class DiskError(StoreError):
    """A file on this machine cannot be read or written."""


class DiskFull(DiskError):
    pass


@contextmanager
def on_disk(path: str) -> Iterator[None]:
    """Turn an OSError into a DiskError at `path`."""
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            problem = "there is no room for it on the disk ({})".format(error.strerror)
            raise DiskFull(path, problem, "Make room, and " + AGAIN) from error
        raise DiskError(path, error.strerror or str(error), "Fix that, and " + AGAIN) from error
