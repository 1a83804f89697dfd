"""Fetch ranges of rows in parallel and ahead of the reader, in bounded memory."""

import atexit
import collections
import queue
import threading
import time
import weakref
from typing import Any, Callable, Deque, Dict, List, NamedTuple, Optional, Sequence

RANGE_BYTES = 4 * 2**20
# The first range is small: it arrives soon, and shows how much a row weighs.
FIRST_RANGE_ROWS = 1024
MAX_RANGE_ROWS = 2**18
EXIT_WAIT_SECONDS = 3


class Piece(NamedTuple):
    """A fetched range. Python objects take far more memory, so `decode` makes them on demand."""

    rows: int
    weight: int
    chunks: Dict[str, List[Any]]
    """The arrays of the columns that arrived as Arrow, by column name."""
    decode: Callable[[str], Any]


class Span(NamedTuple):
    """Rows `start` up to `end` of one table, and how to get some of them."""

    fetch: Callable[[int, int, threading.Event], Piece]
    start: int
    end: int


_running: "weakref.WeakSet[Prefetcher]" = weakref.WeakSet()


class Prefetcher:
    """Yields the spans' rows in order. Each thread holds or fetches at most one range."""

    def __init__(self, spans: Sequence[Span], threads: int, capacity: Optional[int]) -> None:
        self._spans = collections.deque(span for span in spans if span.start < span.end)
        self._max_rows = max(1, capacity // max(1, threads)) if capacity else MAX_RANGE_ROWS
        self._rows = min(FIRST_RANGE_ROWS, self._max_rows)
        self._stop = threading.Event()
        self._orders: queue.Queue[Optional[Callable[[], None]]] = queue.Queue()
        self._ahead: Deque[queue.Queue[Any]] = collections.deque()
        # Daemons, unlike an executor's threads, cannot hold up an exit on a silent server.
        self._threads = [
            threading.Thread(target=self._work, name="common_io", daemon=True)
            for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()
        _running.add(self)

    def next(self) -> Piece:
        if not self._ahead:
            self._order()
        piece: Piece = self._ahead.popleft().get()
        if isinstance(piece, Exception):
            raise piece
        fitting = RANGE_BYTES * piece.rows // max(1, piece.weight)
        self._rows = max(1, min(fitting, self._max_rows))
        while self._spans and len(self._ahead) < len(self._threads):
            self._order()
        return piece

    def close(self) -> None:
        self._stop.set()
        for _ in self._threads:
            self._orders.put(None)

    def join(self, deadline: float) -> None:
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))

    def _order(self) -> None:
        span = self._spans.popleft()
        count = min(self._rows, span.end - span.start)
        if span.start + count < span.end:
            self._spans.appendleft(span._replace(start=span.start + count))
        outcome: queue.Queue[Any] = queue.Queue()
        self._ahead.append(outcome)

        def fetch() -> None:
            try:
                outcome.put(span.fetch(span.start, count, self._stop))
            except Exception as error:
                outcome.put(error)

        if self._threads:
            self._orders.put(fetch)
        else:
            fetch()

    def _work(self) -> None:
        for fetch in iter(self._orders.get, None):
            if not self._stop.is_set():
                fetch()


@atexit.register
def _stop_all() -> None:
    """Stop every prefetcher at exit: a thread still inside Arrow would abort the process."""
    running = list(_running)
    for prefetcher in running:
        prefetcher.close()
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    for prefetcher in running:
        prefetcher.join(deadline)
