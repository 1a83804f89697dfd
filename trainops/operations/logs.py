"""Opens a run's logs for reading, from their start or from their last lines."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from trainops.operations.follow import log_reader, with_logs
from trainops.runners.api import Runner
from trainops.runs.logs import LogReader, belongs_to
from trainops.runs.record import Record
from trainops.runs.refresh import lines_to_explain
from trainops.runs.tails import Tails


@contextmanager
def open_logs(
    runner: Runner, record: Record, role: str | None, tail: int | None
) -> Iterator[tuple[Record, LogReader]]:
    """Yield the run as it is now, and a reader. With `tail`, earlier lines stay where they are."""
    if tail is None or runner.remote_folder(record) is None:
        yield _opened(runner, record, role, tail)
        return

    def lines_of(source: str) -> int:
        # This command may be the one that sees the run end, and records why.
        least = 0 if record.is_final else lines_to_explain(source)
        return max(tail if belongs_to(source, role) else 0, least)

    with tempfile.TemporaryDirectory(prefix="trainops-tails-") as scratch:
        tails = Tails(Path(scratch), lines_of)
        tails.take_from(Path(runner.store.launch(record).logs))
        runner.store.tails[record.id] = tails
        try:
            opened = _opened(runner, record, role, tail)
            tails.is_placed = True  # Also if the run has not started, and so was not asked.
            yield opened
        finally:
            del runner.store.tails[record.id]


def _opened(
    runner: Runner, record: Record, role: str | None, tail: int | None
) -> tuple[Record, LogReader]:
    record = with_logs(runner, record)
    reader = log_reader(runner, record, role)
    if tail is not None:
        reader.skip_to_end(but=tail)
    return record, reader
