"""Brings a run's output to this machine: from its folder, or else from the object store."""

from pathlib import Path

from trainops.config.environment import Environment
from trainops.errors import TrainopsError
from trainops.runners.api import Runner
from trainops.runs.record import Record


def collect(runner: Runner, record: Record) -> Record:
    folder = runner.store.folder(record.id)
    try:
        is_missing = not any(runner.download_output(record).glob("*"))
    except TrainopsError:
        if not record.store_uri:
            raise
        is_missing = True
    if is_missing and record.store_uri:
        _download_from_store(runner.environment, folder, record)
    if record.output_dir != str(folder / "output"):
        runner.store.collected_marker(record).touch()
        record.output_dir = str(folder / "output")
    return record


def _download_from_store(environment: Environment, folder: Path, record: Record) -> None:
    from trainops.data.store import open_store
    from trainops_store import address, transfer

    with open_store(environment) as account:
        for name in ("output", "logs"):
            place = address.parse(f"{record.store_uri}/{name}/")
            if transfer.listing(account, place):  # A run may have written nothing.
                transfer.pull(account, place, str(folder / name), str(folder / "download" / name))
    (folder / "output").mkdir(parents=True, exist_ok=True)
