"""One environment's run folders on this machine."""

import json
import secrets
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from pathlib import Path

from filelock import FileLock

from trainops.errors import Finding, InputError, listing
from trainops.paths import shown
from trainops.runs.names import id_for_name
from trainops.runs.record import Record
from trainops.runs.tails import Tails
from trainops_supervisor import catalog, folder
from trainops_supervisor.folder import Launch

DELETING = "deleting"
"""The reason code of a record that `clean` or `delete` has claimed, and has yet to remove."""


class RunStore:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.unreadable: list[Finding] = []
        self.tails: dict[str, Tails] = {}
        """By run id, what this command keeps in place of the whole logs."""
        self._lock = FileLock(root / "runs.lock")

    def folder(self, run_id: str) -> Path:
        return self.root / "runs" / run_id

    def launch(self, record: Record) -> Launch:
        launch = Launch(str(self.folder(record.id)), record.launch)
        if tails := self.tails.get(record.id):
            launch.logs = str(tails.folder)
        return launch

    def latest(self, job: str) -> Path:
        return self.root / "latest" / job

    def collected_marker(self, record: Record) -> Path:
        """Return a file that exists once a remote launch's output has been copied here."""
        return self.folder(record.id) / f"collected-{record.launch}"

    def with_collected_output(self, record: Record) -> Record:
        self.check_copy(record)
        output = self.folder(record.id) / "output"
        if record.is_final and self.collected_marker(record).exists() and output.is_dir():
            record.output_dir = str(output)
        return record

    def check_copy(self, record: Record) -> None:
        """Mark this machine's copy as the run's. Rename that of a deleted run of the same name."""
        copy, created = self.folder(record.id), record.created.isoformat()
        with suppress(OSError):  # Most runs have no copy here.
            changed, stamp = copy.stat().st_mtime, copy / "created"
            if record.name is None or (copy / "run.json").exists():  # That is no copy.
                return
            known = stamp.read_text() if stamp.exists() else ""
            if known != created if known else changed < record.created.timestamp():
                when = time.strftime("%Y%m%d-%H%M%S", time.gmtime(changed))
                copy.rename(copy.with_name(f"{record.id}.{when}-{secrets.token_hex(2)}"))
            elif not known:
                folder.write_bytes(str(stamp), created.encode(), durable=False)

    def locked(self) -> AbstractContextManager[object]:
        """Lock the store while a run is created or concluded, so that only one command does it."""
        return self._lock

    def save(self, record: Record) -> bool:
        folder.write(str(self.folder(record.id) / "run.json"), record.as_json())
        return True

    def has(self, run_id: str) -> bool:
        return (self.folder(run_id) / "run.json").is_file()

    def load(self, run_id: str) -> Record:
        path = self.folder(run_id) / "run.json"
        try:
            return parse(path.read_bytes(), shown(path))
        except OSError as error:
            remedy = "Restore or delete it."
            raise InputError.at(shown(path), f"cannot be read: {error.strerror}", remedy) from error

    def ids(self, job: str | None = None) -> list[str]:
        """Return the runs' ids, newest first, after any whose age is not known."""
        return catalog.newest(str(self.root), job)

    def active_runs(self, fingerprint: str) -> list[Record]:
        """Return the runs of one request that had not ended when they were last saved."""
        return self.load_all(catalog.newest(str(self.root), None, fingerprint))

    def records(self, job: str | None = None, limit: int = 0) -> list[Record]:
        return self.load_all(self.ids(job), limit)

    def load_all(self, ids: Sequence[str], limit: int = 0) -> list[Record]:
        """Load records, newest first. One that cannot be read is noted in `unreadable`."""
        records: list[Record] = []
        self.unreadable = []
        while ids and (count := limit - len(records) if limit else len(ids)) > 0:
            page, ids = ids[:count], ids[count:]
            with self._fetched(page):
                for run_id in page:
                    try:
                        records.append(self.load(run_id))
                    except InputError as error:
                        self.unreadable += error.findings
        return sorted(records, key=lambda record: record.created, reverse=True)

    def _fetched(self, ids: Sequence[str]) -> AbstractContextManager[None]:
        """Let a remote store fetch these records in one request, for `load` to find."""
        return nullcontext()

    def find(self, reference: str, job: str | None = None) -> Record:
        """Find a run by its id, its name, a unique prefix of its id, or as the job's `last`."""
        if reference == "last":
            matches = [record.id for record in self.records(job, limit=1)]
        elif self.has(id_for_name(reference)):
            matches = [id_for_name(reference)]
        else:
            matches = sorted(
                name for name in self.ids() if reference and name.startswith(reference)
            )
        if reference == "last" and not matches and self.unreadable:
            raise InputError(*self.unreadable)
        if len(matches) == 1:
            return self.load(matches[0])
        if matches:
            problem, remedy = f"matches {len(matches)} runs", f"Such as {listing(matches[-3:])}."
        else:
            problem = f"no such run in environment {self.root.name}"
            remedy = f"`invoke runs --env {self.root.name}` lists them."
        raise InputError.at(reference, problem, remedy)


def parse(text: str | bytes, where: str) -> Record:
    content = None
    try:
        content = json.loads(text)  # Unlike pydantic's parser, it reads names that are not UTF-8.
        return Record.model_validate(content)
    except (ValueError, RecursionError) as error:
        kept = "The run's logs and output are still in its folder."
        if (
            isinstance(content, dict)
            and type(content.get("format")) is int
            and content["format"] > 1
        ):
            problem = "is in a format newer than this trainops"
            raise InputError.at(where, problem, f"Upgrade trainops. {kept}") from error
        raise InputError.at(where, "is damaged", f"Restore or delete it. {kept}") from error
