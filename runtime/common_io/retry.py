"""Retry transient failures with backoff, for as long as COMMON_IO_TIMEOUT allows."""

import os
import random
import threading
import time
from typing import Callable, NamedTuple, Optional, TypeVar

from common_io.exception import ConfigError, TableError

T = TypeVar("T")
DEFAULT_SECONDS = 120


class TransientError(TableError):
    """A failure that may be gone on the next attempt."""


class RetryPolicy(NamedTuple):
    silence: float  # seconds without a byte, after which an attempt has failed
    retrying: float  # seconds from the first attempt, after which no other starts

    def run(self, action: Callable[[], T], stop: Optional[threading.Event] = None) -> T:
        stop = stop or threading.Event()
        started, pause = time.monotonic(), 0.1
        while True:
            try:
                return action()
            except TransientError as error:
                spent = time.monotonic() - started
                # Jitter keeps the workers of one job from returning all at once.
                wait = min(pause * random.SystemRandom().uniform(0.5, 1), self.retrying - spent)
                if wait <= 0 or stop.wait(wait):
                    problem = f"{error.problem} (gave up after {spent:.0f} s)"
                    raise TableError(error.where, problem, error.reason) from None
                pause = min(pause * 2, 10)


def from_environment() -> RetryPolicy:
    text = os.environ.get("COMMON_IO_TIMEOUT") or str(DEFAULT_SECONDS)
    try:
        seconds = float(text)
    except ValueError:
        seconds = 0
    if not 0 < seconds < float("inf"):
        raise ConfigError(f'COMMON_IO_TIMEOUT is "{text}", not a positive number of seconds.')
    return RetryPolicy(silence=seconds / 2, retrying=seconds)
