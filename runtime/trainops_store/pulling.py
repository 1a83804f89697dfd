"""Pull objects: check where each may go, skip what is already there, and download the rest."""

import os
import stat
import time
from typing import List, Set

from trainops_store import comparing, files
from trainops_store.address import Address
from trainops_store.bucket import Bucket, Item
from trainops_store.download import PARTIALS, Download, discard
from trainops_store.errors import Unsuitable, on_disk
from trainops_store.journal import TICK_SECONDS, Journal, stamp
from trainops_store.stats import Stats

KNOWN = "known"
"""A journal table. By name, the file's stamp and the object's ETag."""


class Pull:
    def __init__(
        self, bucket: Bucket, journal: Journal, address: Address, target: str, stats: Stats
    ) -> None:
        self._bucket = bucket
        self._journal = journal
        self._address = address
        self._target = target
        self._stats = stats

    def run(self, items: List[Item]) -> None:
        self._check_names(items)
        self._bucket.workers.each(self._pull, items, stop_on_error=True)
        for path in self._journal.names(PARTIALS):
            with on_disk(path):
                discard(self._journal, path)
        # So that whatever the caller does to the files next changes their stamps.
        time.sleep(TICK_SECONDS)

    def _check_names(self, items: List[Item]) -> None:
        """Raise, before anything is written, if keys collide or lead out of the target."""
        remedy = "Nothing was pulled. Rename that object, or pull it by its own address."
        taken: Set[str] = set()
        folders: Set[str] = set()
        for item in (each for each in items if each.name):
            name = _tidy(item.name)
            if not name or ".." in name.split("/") or "\0" in name:
                problem = "its key names no file inside the target"
                raise Unsuitable(self._address.join(item.name), problem, remedy)
            above = {name[:index] for index, each in enumerate(name) if each == "/"}
            if name in taken or name in folders or not above.isdisjoint(taken):
                problem = "it and another object both need the same name on disk"
                raise Unsuitable(self._address.join(item.name), problem, remedy)
            taken.add(name)
            folders.update(above)
        real_target = os.path.realpath(self._target)
        for folder in sorted(folders):
            path = files.path_of(self._target, folder)
            if not files.is_within(path, real_target):
                remedy = "Nothing was pulled. Remove the link, or choose another target."
                raise Unsuitable(path, "is a link that leads out of the target", remedy)
        if taken and os.path.exists(self._target) and not os.path.isdir(self._target):
            problem = "is a file, and {} is a folder".format(self._address)
            raise Unsuitable(self._target, problem, "Choose another target.")

    def _pull(self, item: Item) -> None:
        path = files.path_of(self._target, _tidy(item.name))
        address = self._address.join(item.name)
        with on_disk(path):
            is_there = self._is_there(item, address, path)
            if not is_there:
                os.makedirs(os.path.dirname(path), exist_ok=True)
                status = Download(self._bucket, self._journal, address, item, path).run(self._stats)
                self._journal.set(KNOWN, item.name, [stamp(status), item.etag])
        self._stats.add(item.size if is_there else 0, files=1, bytes=item.size, skipped=is_there)

    def _is_there(self, item: Item, address: Address, path: str) -> bool:
        if not os.path.lexists(path):
            return False
        status = os.lstat(path)
        if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
            problem = "is not a plain file, so {} cannot replace it".format(address)
            raise Unsuitable(path, problem, "Move it away, or choose another target.")
        if stat.S_ISLNK(status.st_mode) or status.st_size != item.size:
            return False
        if self._journal.get(KNOWN, item.name) == [stamp(status), item.etag]:
            return True
        with open(path, "rb") as file:
            if not comparing.is_same(self._bucket, address, file.fileno(), item.size):
                return False
        self._journal.set(KNOWN, item.name, [stamp(status), item.etag])
        return True


def _tidy(name: str) -> str:
    """Turn a key into a path, without empty or `.` steps."""
    return "/".join(part for part in name.split("/") if part not in ("", "."))
