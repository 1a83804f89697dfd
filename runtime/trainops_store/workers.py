"""The worker threads of one transfer. Ctrl-C stops them all."""

import itertools
import threading
from typing import Callable, Iterable, List, TypeVar

T = TypeVar("T")
CONCURRENCY = 8
"""How many requests are in flight at once."""


class Stopped(Exception):
    """Ends a thread because of something that happened in another."""


class Workers:
    def __init__(self) -> None:
        self.slot = threading.BoundedSemaphore(CONCURRENCY)
        """Limits concurrency. Hold it for a request, or while a part is in memory."""
        self._is_stopped = threading.Event()

    def stop(self) -> None:
        self._is_stopped.set()

    def check(self) -> None:
        """Raise Stopped if the transfer has been stopped."""
        if self._is_stopped.is_set():
            raise Stopped

    def pause(self, seconds: float) -> None:
        self._is_stopped.wait(seconds)
        self.check()

    def each(
        self, work: Callable[[T], object], items: Iterable[T], stop_on_error: bool = False
    ) -> None:
        """Call `work` on the items in parallel, and raise the first error. Calls may be nested.

        With `stop_on_error`, an error also stops what the other threads have begun.
        """
        source = iter(items)
        first = list(itertools.islice(source, CONCURRENCY))
        if len(first) == 1:
            work(first[0])
            return
        waiting = itertools.chain(first, source)
        lock = threading.Lock()
        errors: List[Exception] = []

        def serve() -> None:
            try:
                while not errors:
                    with lock:
                        taken = list(itertools.islice(waiting, 1))
                    if not taken:
                        return
                    self.check()
                    work(taken[0])
            except Exception as error:
                errors.append(error)
                if stop_on_error:
                    self.stop()

        self._run([threading.Thread(target=serve, daemon=True) for _ in first])
        if errors:
            raise next((each for each in errors if not isinstance(each, Stopped)), errors[0])

    def _run(self, threads: List[threading.Thread]) -> None:
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                thread.join()
        except BaseException:
            self.stop()
            # One that waits for a silent store is left behind. It will write nothing more.
            for thread in filter(threading.Thread.is_alive, threads):
                thread.join(0.25)
            raise
