"""A run's output, to this machine: from its folder, or from the store if that has gone."""

from pathlib import Path

from trainops.config.environment import Environment
from trainops.errors import TrainopsError
from trainops.runners import Runner
from trainops.runs.record import Record


def collect(runner: Runner, record: Record) -> Record:
    try:
        record = runner.collect(record)
    except TrainopsError:
        if not record.store_uri:
            raise
    else:
        if not record.store_uri or any(Path(str(record.output_dir)).glob("*")):
            return record
    return _from_store(runner.environment, runner.store.folder(record.id), record)


def _from_store(environment: Environment, folder: Path, record: Record) -> Record:
    from trainops.data.store import open_store
    from trainops_store import address, transfer

    with open_store(environment) as account:
        for name in ("output", "logs"):
            place = address.parse(f"{record.store_uri}/{name}/")
            if transfer.listing(account, place):  # A run may have written nothing.
                transfer.pull(account, place, str(folder / name), str(folder / "download" / name))
    (folder / "output").mkdir(parents=True, exist_ok=True)
    (folder / f"collected-{record.launch}").touch()
    record.output_dir = str(folder / "output")
    return record
