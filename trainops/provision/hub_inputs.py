"""A job's `hf://` inputs on this machine: their commits, their files, and their place in a bundle.

Files come from the input cache, else from a bundle that carries jobs, else from the hub.
"""

import hashlib
import json
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from trainops import paths
from trainops.config.bundle import Need
from trainops.config.environment import Environment
from trainops.config.hub_address import COMMIT
from trainops.config.job import Job
from trainops.data import hub_files
from trainops.errors import Finding
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import FILE_NAME, read_lock
from trainops.paths import shown
from trainops.remote.archives import unpack
from trainops_staging.cache import Entry, remove
from trainops_supervisor import folder, state

if TYPE_CHECKING:
    from trainops.data.hub import Repository

IN_BUNDLE = "hub/"


class HubInput:
    def __init__(self, job: Job, name: str, environment: Environment) -> None:
        self.job, self.environment = job, environment
        self.address = job.hub_inputs[name]
        self.where = job.where("inputs", name)
        self._format = hub_files.preferred_format(job.spec.framework)

    def digest(self, revision: str) -> str:
        """Name the files that this input gets at a revision."""
        address = self.address
        choice = address.files or (self._format, hub_files.RULES_VERSION)
        content = json.dumps([address.cache_folder, revision, choice])
        return hashlib.sha256(content.encode()).hexdigest()

    @property
    def stated_commit(self) -> str | None:
        """The commit that the address or job.lock names."""
        if COMMIT.fullmatch(self.address.revision):
            return self.address.revision
        lock = read_lock(self.job.folder / FILE_NAME)
        return lock.revisions.get(str(self.address)) if lock else None

    def pin(self, warn: Callable[[Finding], None]) -> str:
        """Return the commit that a new run reads, once it is known that its files can be had."""
        stated = self.stated_commit
        if stated and self._is_cached(stated):
            return stated
        if source := BundleSource.of(self.environment):
            return str(source.bundle.about(self._carried(source, stated))["commit"])
        from trainops.data.hub import Unreachable

        try:
            commit = self.ask(stated or self.address.revision)
        except Unreachable as error:
            last = str((state.read(self._note) or {}).get("commit"))
            if stated or not self._is_cached(last):
                raise
            problem = f"{error.findings[0].problem}, so its last known commit is used: {last}"
            remedy = f"`invoke lock --job {shown(self.job.home)}` pins a commit."
            warn(Finding(self.where, problem, remedy, "warning"))
            return last
        if not stated:
            with suppress(OSError):
                folder.write(self._note, {"format": 1, "commit": commit}, durable=False)
        return commit

    def ask(self, revision: str) -> str:
        """Return the commit that a revision names on the hub today."""
        return self._repository.listing(revision).commit

    @contextmanager
    def files(self, commit: str, tell: Callable[[str], None]) -> Iterator[Path]:
        """Bring the files into this machine's input cache. They stay at least until the exit."""
        source = BundleSource.of(self.environment)
        with self._cached(commit, tell, source) as content:
            yield content

    def need(self) -> Need:
        """Return its file in a bundle. A branch or a tag is pinned when that file is made."""
        stated = self.stated_commit

        def make(target: Path) -> dict[str, str]:
            commit = stated or self.ask(self.address.revision)
            cached = self._cached(commit, lambda _: None, source=None)
            with cached as content, tarfile.open(target, "w", dereference=True) as tar:
                for path in sorted(content.iterdir()):
                    tar.add(path, path.name)
            return {"commit": commit, "files": self.digest(commit), "address": str(self.address)}

        return Need(self._bundle_path(stated or self.address.revision), {}, make)

    @contextmanager
    def _cached(
        self, commit: str, tell: Callable[[str], None], source: BundleSource | None
    ) -> Iterator[Path]:
        entry = self._entry(commit)
        with entry.locked(run_dir=""):
            if not entry.is_whole():
                draft = Path(entry.folder, "download")
                if source:
                    tell(f"unpacking {self.address.repository}")
                    remove(str(draft))
                    with source.bundle.checked(self._carried(source, commit)).open("rb") as file:
                        unpack(file, draft)
                else:
                    self._repository.download(commit, draft, tell)
                entry.seal(str(draft))
            yield Path(entry.content)

    @property
    def _note(self) -> str:
        """Holds what the revision last named, for a day when the hub gives no answer."""
        return str(paths.cache() / "revisions" / f"{self.digest(self.address.revision)}.json")

    def _entry(self, commit: str) -> Entry:
        return Entry(str(paths.cache() / "inputs"), self.digest(commit))

    def _is_cached(self, commit: str) -> bool:
        return Path(self._entry(commit).content).is_dir()

    def _bundle_path(self, revision: str) -> str:
        return f"{IN_BUNDLE}{self.address.cache_folder}-{self.digest(revision)[:16]}.tar"

    def _carried(self, source: BundleSource, commit: str | None) -> str:
        files = source.bundle.index.files
        if commit:
            found = [p for p in files if files[p].about.get("files") == self.digest(commit)]
        else:
            found = [p for p in files if p == self._bundle_path(self.address.revision)]
        if not found:
            raise source.lacks(f"{self.address}{f' at {commit}' if commit else ''}")
        return found[0]

    @cached_property
    def _repository(self) -> "Repository":
        from trainops.data.hub import Repository  # huggingface_hub is slow to import.

        token = self.environment.secret("HF_TOKEN").strip() or None
        return Repository(self.address, self.where, self._format, token)


def commits(job: Job, environment: Environment, upgrade: bool) -> dict[str, str]:
    """Return the commits for job.lock, by address. Without `upgrade`, it keeps those it has."""
    found = {}
    for each in (HubInput(job, name, environment) for name in job.hub_inputs):
        kept = None if upgrade else each.stated_commit
        found[str(each.address)] = kept or each.ask(each.address.revision)
    return found


def needs(jobs: list[Job], environment: Environment) -> list[Need]:
    return [HubInput(job, name, environment).need() for job in jobs for name in job.hub_inputs]
