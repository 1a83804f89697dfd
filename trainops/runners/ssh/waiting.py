"""Over SSH, the deploys that wait for cards are listed on the first host."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from trainops.progress import Progress
from trainops.runners.capacity import Waiter
from trainops.runners.ssh.runner import SshRunner
from trainops.runners.waiting import WaitingList
from trainops.runs.record import Record

T = TypeVar("T")


def wait_for_cards(
    runner: SshRunner, allocate: Callable[[], T], record: Record, progress: Progress
) -> T:
    return _list(runner).wait(allocate, record, progress)


def waiters(runner: SshRunner) -> Iterator[Waiter]:
    return _list(runner).waiters()


def _list(runner: SshRunner) -> WaitingList:
    return WaitingList(runner.environment, runner.store.connection, runner.store.remote_root)
