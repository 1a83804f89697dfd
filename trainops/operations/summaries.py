"""A run's event files on this machine, wherever the run is."""

from dataclasses import replace
from pathlib import Path

from trainops.errors import Finding, TrainopsError
from trainops.progress import Progress
from trainops.runners.api import Runner
from trainops.runs.events import event_files
from trainops.runs.record import Record


class Summaries:
    def __init__(self, runner: Runner, record: Record, progress: Progress) -> None:
        self.runner = runner
        self.record = record
        self._mirror = runner.store.folder(record.id) / "events"
        self._remote = runner.remote_folder(record)
        self.folder = output = self._mirror.with_name("output")
        # The output of a run that has succeeded never changes, so a copy of it is as good.
        if self._remote is None or (record.state == "succeeded" and record.output_dir):
            return
        try:
            if self._remote.sync_events() or not output.is_dir():
                self.folder = self._mirror
        except TrainopsError as error:
            if (copy := copy_in(output.parent)) is None:
                raise
            self.folder = copy
            progress.warn(warning(error, "Using what was copied here earlier."))

    def refresh(self) -> None:
        """Copy what is new, also after a resume."""
        earlier, store = self.record, self.runner.store
        if not self._remote or self.folder != self._mirror or earlier.state == "succeeded":
            return
        record = self.runner.observe(store.find(earlier.id))
        if not (earlier.is_final and record.launch == earlier.launch):
            self._remote.sync_events()
        self.record = record


def copy_in(run_folder: Path) -> Path | None:
    """Return the local folder with the most events: the fetched output, or the synced copy."""
    copies = (run_folder / "output", run_folder / "events")
    sizes = {copy: sum(path.stat().st_size for path in event_files(copy)) for copy in copies}
    return max(copies, key=sizes.__getitem__) if any(sizes.values()) else None


def warning(error: TrainopsError, remedy: str) -> Finding:
    return replace(error.findings[0], remedy=remedy, severity="warning")
