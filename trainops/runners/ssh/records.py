"""Run records on the first host, where a colleague can find them. The folder here is a copy."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from trainops.errors import InputError
from trainops.runners.ssh.connection import Connection
from trainops.runs.record import Record
from trainops.runs.store import Store, parse


class HostStore(Store):
    def __init__(self, copy: Path, link: Connection) -> None:
        super().__init__(copy)
        self.link = link
        self._listed: dict[str, str] = {}
        self._is_locked = False

    @property
    def remote_root(self) -> str:
        """The same on every host."""
        return f"{self.link.facts.work_dir}/{self.root.name}"

    @property
    def is_copy(self) -> bool:
        return self.link.ssh.destination is not None or self.remote_root != str(self.root)

    def remote_folder(self, run_id: str) -> str:
        return f"{self.remote_root}/runs/{run_id}"

    @contextmanager
    def locked(self) -> Iterator[None]:
        if self._is_locked:
            yield
            return
        path = f"{self.remote_root}/runs.lock"
        self.link.ask("lock", path=path)
        self._is_locked = True
        try:
            yield
        finally:
            self._is_locked = False
            self.link.ask("release", names=[path])

    def save(self, record: Record) -> bool:
        content = record.as_json() | ({"output_dir": None} if self.is_copy else {})
        self.link.ask("write", path=f"{self.remote_folder(record.id)}/run.json", content=content)
        return True

    def has(self, run_id: str) -> bool:
        return bool(self._read([run_id]))

    def ids(self, job: str | None = None) -> list[str]:
        return list(self.link.ask("newest", root=self.remote_root, job=job, going=None)["ids"])

    def going(self, fingerprint: str) -> list[Record]:
        reply = self.link.ask("newest", root=self.remote_root, job=None, going=fingerprint)
        return self.loaded(reply["ids"])

    def load(self, run_id: str) -> Record:
        text = (self._listed or self._read([run_id])).get(run_id)
        if text is None:
            raise InputError.at(run_id, "its record has been deleted", "Deploy the job again.")
        record = parse(text, f"{self.link.host}:{self.remote_folder(run_id)}/run.json")
        if record.is_final and (self.folder(run_id) / f"collected-{record.launch}").exists():
            record.output_dir = str(self.folder(run_id) / "output")
        return record

    @contextmanager
    def _fetched(self, ids: Sequence[str]) -> Iterator[None]:
        self._listed = self._read(ids)
        try:
            yield
        finally:
            self._listed = {}

    def _read(self, ids: Sequence[str]) -> dict[str, str]:
        paths = {f"{self.remote_folder(run_id)}/run.json": run_id for run_id in ids}
        texts = self.link.ask("read", paths=list(paths))["texts"]
        return {paths[path]: text for path, text in texts.items()}
