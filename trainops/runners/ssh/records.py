"""Run records on the first host, where a colleague can find them. The folder here is a copy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trainops.errors import InputError
from trainops.runners.ssh.connection import Connection
from trainops.runs.record import Record
from trainops.runs.store import RunStore, parse
from trainops_supervisor import host_agent


class HostStore(RunStore):
    def __init__(self, copy: Path, connection: Connection) -> None:
        super().__init__(copy)
        self.connection = connection
        self._listed: dict[str, str] = {}
        self._is_locked = False

    @property
    def remote_root(self) -> str:
        """The environment's folder, which has the same path on every host."""
        return f"{self.connection.facts.work_dir}/{self.root.name}"

    @property
    def is_copy(self) -> bool:
        return self.connection.ssh.destination is not None or self.remote_root != str(self.root)

    def run_dir(self, run_id: str) -> str:
        return f"{self.remote_root}/runs/{run_id}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        if self._is_locked:
            yield
            return
        path = f"{self.remote_root}/runs.lock"
        self.connection.call(host_agent.lock, path)
        self._is_locked = True
        try:
            yield
        finally:
            self._is_locked = False
            self.connection.call(host_agent.release, path)

    def save(self, record: Record) -> bool:
        content = record.as_json() | ({"output_dir": None} if self.is_copy else {})
        self.connection.call(host_agent.write_json, f"{self.run_dir(record.id)}/run.json", content)
        return True

    def has(self, run_id: str) -> bool:
        return bool(self._read([run_id]))

    def ids(self, job: str | None = None) -> list[str]:
        return self.connection.call(host_agent.list_runs, self.remote_root, job, None)

    def active_runs(self, fingerprint: str) -> list[Record]:
        ids = self.connection.call(host_agent.list_runs, self.remote_root, None, fingerprint)
        return self.load_all(ids)

    def load(self, run_id: str) -> Record:
        text = (self._listed or self._read([run_id])).get(run_id)
        if text is None:
            raise InputError.at(run_id, "its record has been deleted", "Deploy the job again.")
        record = parse(text, f"{self.connection.name}:{self.run_dir(run_id)}/run.json")
        return self.with_collected_output(record)

    @contextmanager
    def _fetched(self, ids: Sequence[str]) -> Iterator[None]:
        self._listed = self._read(ids)
        try:
            yield
        finally:
            self._listed = {}

    def _read(self, ids: Sequence[str]) -> dict[str, str]:
        paths = {f"{self.run_dir(run_id)}/run.json": run_id for run_id in ids}
        texts = self.connection.call(host_agent.read_files, list(paths))
        return {paths[path]: text for path, text in texts.items()}
