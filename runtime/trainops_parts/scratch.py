"""A hidden folder to work in, so that a result appears whole or not at all."""

import os
import shutil
import sys
from contextlib import ExitStack, contextmanager, suppress
from typing import Iterator

from trainops_parts.errors import RefusedError


@contextmanager
def scratch_folder(path: str, purpose: str) -> Iterator[str]:
    """Yield an empty, locked folder. Its name is fixed, so a killed command's is cleared."""
    with ExitStack() as stack:
        _make_parents(os.path.dirname(os.path.abspath(path)), stack)
        with suppress(FileExistsError):
            os.mkdir(path)
        if os.path.islink(path):
            raise RefusedError(path, "is a link where a working folder belongs", "Remove it.")
        _lock(path, purpose, stack)
        stack.callback(shutil.rmtree, path, ignore_errors=True)
        work = os.path.join(path, "work")
        shutil.rmtree(work, ignore_errors=True)
        os.mkdir(work)
        yield work


def _make_parents(folder: str, stack: ExitStack) -> None:
    if not os.path.lexists(folder):
        _make_parents(os.path.dirname(folder), stack)
        os.makedirs(folder, exist_ok=True)
        stack.callback(_remove_if_empty, folder)


def _remove_if_empty(folder: str) -> None:
    with suppress(OSError):
        os.rmdir(folder)


def _lock(folder: str, purpose: str, stack: ExitStack) -> None:
    if sys.platform == "win32":
        return
    import fcntl

    descriptor = os.open(folder, os.O_RDONLY)
    stack.callback(os.close, descriptor)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        problem = "is being written by another command"
        raise RefusedError(purpose, problem, "Wait for that one to end.") from None
    except OSError:
        pass  # Some network file systems cannot lock a folder.
