"""Locks on a host's cards. A card is taken while some process holds a lock on its file.

The locks are shared, so that `deploy` can hold a card until the run's own processes do. They end
with the last holder, however it ends, so none is ever stale.
"""

import contextlib
import fcntl
import os
import stat
from typing import Dict, Iterable, Iterator, List, Union

Card = Union[int, str]
"""An NPU's physical id, or a GPU's UUID."""


class Taken(Exception):
    def __init__(self, card: Card, holder: str) -> None:
        super().__init__("card {} is held by run {}".format(card, holder))


def holders(cards: Iterable[Card]) -> Dict[Card, str]:
    """The run that has each of these cards, for those that are taken."""
    found = {}
    with _host_lock():
        for card in cards:
            descriptor = _open(str(card))
            if not _is_free(descriptor):
                found[card] = _holder(descriptor)
            os.close(descriptor)
    return found


def take(cards: Iterable[Card], run: str, is_reserved: bool = False) -> List[int]:
    """Lock all of the cards, or raise Taken and lock none. Return the locks' descriptors."""
    with _host_lock():
        files = {card: _open(str(card)) for card in cards}
        for card, descriptor in files.items():
            holder = _holder(descriptor)
            if not (_is_free(descriptor) or (is_reserved and holder == run)):
                for other in files.values():
                    os.close(other)
                raise Taken(card, holder)
        for descriptor in files.values():
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            os.ftruncate(descriptor, 0)
            os.pwrite(descriptor, run.encode(), 0)
    return list(files.values())


def is_held(path: str) -> bool:
    try:
        with open(path, "rb") as file:
            return not _is_free(file.fileno())
    except FileNotFoundError:
        return False


def hold(path: str) -> int:
    """Make `is_held` true for as long as the descriptor, or a copy of it, is open."""
    os.makedirs(os.path.dirname(path), exist_ok=True)
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
    fcntl.flock(descriptor, fcntl.LOCK_SH)
    return descriptor


def _is_free(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _holder(descriptor: int) -> str:
    return os.pread(descriptor, 200, 0).decode(errors="replace")


@contextlib.contextmanager
def _host_lock() -> Iterator[None]:
    descriptor = _open("all")
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _open(name: str) -> int:
    """Open a lock file that every user and every environment on this host shares."""
    # On the RPM family only root may write to /run/lock.
    is_open = os.path.isdir("/run/lock") and os.stat("/run/lock").st_mode & stat.S_IWOTH
    prefix = "trainops-" if name.startswith("GPU-") else "trainops-npu-"
    path = os.path.join("/run/lock" if is_open else "/dev/shm", prefix + name)
    mask = os.umask(0)
    try:
        return os.open(path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o666)
    except FileExistsError:  # In a sticky folder, O_CREAT is refused for another user's file.
        return os.open(path, os.O_RDWR | os.O_NOFOLLOW)
    finally:
        os.umask(mask)
