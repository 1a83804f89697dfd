"""Fills a run's data folder. It runs where that folder is, before the run starts."""

import contextlib
import hashlib
import json
import os
import shutil
from typing import Callable, Optional

from trainops_parts import join
from trainops_staging import hub_cache
from trainops_staging.cache import Entry, remove
from trainops_store import address, transfer
from trainops_store.account import Account
from trainops_store.errors import NotFound, StoreError
from trainops_supervisor import folder, manifest
from trainops_supervisor.folder import Json


class Stager:
    """Stages inputs. Each has a `store` address, a `path` here, or the `digest` of an upload.

    A model also has its manifest's `files`, and the `output` folder that may hold them. An
    `hf://` input has what `hub_cache` reads.
    """

    def __init__(self, request: Json, tell: Callable[[str], None]) -> None:
        self.request = request
        self.tell = tell
        self.reply: Json = {"missing": [], "cached": [], "warnings": []}

    def run(self) -> Json:
        data = self.request["data_dir"]
        os.makedirs(data, exist_ok=True)
        for name in os.listdir(data) if self.request["inputs"] else ():
            remove(os.path.join(data, name))
        try:
            for item in self.request["inputs"]:
                self._stage(item, os.path.normpath(os.path.join(data, item["place"])))
        finally:
            remove(self.request["incoming"])
        for place, target in self.request["restore"].items():
            self._restore(place, target)
        return self.reply

    @property
    def account(self) -> Account:
        return Account(**self.request["account"])

    def _stage(self, item: Json, target: str) -> None:
        is_whole_folder = item["place"] == "."
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if item.get("path") and not item.get("digest"):
            if is_whole_folder:
                for name in os.listdir(item["path"]):
                    os.symlink(os.path.join(item["path"], name), os.path.join(target, name))
            else:
                os.symlink(item["path"], target)
            return
        entry = Entry(self.request["cache"], item.get("digest") or self._digest(item["store"]))
        with entry.locked(os.path.dirname(self.request["data_dir"])):
            if entry.is_whole():
                self.reply["cached"].append(item["name"])
            elif not self._fill(entry, item):
                self.reply["missing"].append(item["name"])
                return
            is_loose = is_whole_folder and not os.path.isdir(entry.content)
            entry.link_to(
                os.path.join(target, item["store"].rpartition("/")[2]) if is_loose else target
            )
        if "hub" in item:
            hub_cache.add(self.request["data_dir"], item)

    def _fill(self, entry: Entry, item: Json) -> bool:
        source = self._obtain(entry, item)
        if source is None:
            return False
        is_model = "files" in item or "hub" in item
        if not is_model and os.path.isdir(source) and join.is_split(source):
            joined = self._join(source, os.path.join(entry.folder, "joined"), item)
            if not item.get("path"):
                remove(source)
            source = joined
        entry.seal(source)
        return True

    def _obtain(self, entry: Entry, item: Json) -> Optional[str]:
        if "files" in item:
            return self._copy_model(entry, item)
        if not item.get("store"):
            path = item.get("path") or os.path.join(self.request["incoming"], item["digest"])
            return path if os.path.exists(path) else None
        draft, state = (os.path.join(entry.folder, name) for name in ("download", "state"))
        place = address.parse(item["store"])
        transfer.pull(self.account, place, draft, state, self._progress(item["name"]))
        if self._digest(item["store"]) != os.path.basename(entry.folder):
            remove(draft)
            raise StoreError(item["store"], "changed while it was being read", "Deploy again.")
        return draft

    def _copy_model(self, entry: Entry, item: Json) -> Optional[str]:
        """Return a checked copy: a link would let one run write into another's model."""
        draft = os.path.join(self.request["incoming"], item["digest"])
        if not os.path.isdir(draft):
            draft = os.path.join(entry.folder, "copy")
            remove(draft)
            if manifest.damaged_files(item["output"], item["files"], by_size=True):
                return None
            os.mkdir(draft)
            for name in item["files"]:
                self.tell("copying {}: {}".format(item["name"], name))
                os.makedirs(os.path.dirname(folder.path_of(draft, name)), exist_ok=True)
                shutil.copy(folder.path_of(item["output"], name), folder.path_of(draft, name))
        if manifest.damaged_files(draft, item["files"]):
            remove(draft)
            return None
        return draft

    def _join(self, parts: str, target: str, item: Json) -> str:
        """Join parts, and return a folder: the one that was split, or one that holds the file."""
        self.tell("joining " + item["name"])
        name, is_folder = join.original(parts)
        remove(target)
        if not is_folder:
            os.mkdir(target)
        try:
            done = join.join(
                parts, target if is_folder else os.path.join(target, name or item["name"])
            )
        except join.PartsError as error:
            where = str(error.where).replace(parts, item["source"].rstrip("/"))
            raise StoreError(where, error.problem, error.remedy) from error
        self.reply["warnings"] += ["{}: {}".format(item["name"], text) for text in done.warnings]
        return target

    def _digest(self, place: str) -> str:
        items = sorted(transfer.listing(self.account, address.parse(place)))
        return hashlib.sha256(json.dumps(items).encode()).hexdigest()

    def _restore(self, place: str, target: str) -> None:
        """Pull a folder back from the store, unless it is still here: that one is never older."""
        state = target + ".restoring"
        if not (os.path.isdir(target) and os.listdir(target)) or os.path.exists(state):
            os.makedirs(state, exist_ok=True)
            with contextlib.suppress(NotFound):
                name = os.path.basename(target)
                transfer.pull(
                    self.account, address.parse(place), target, state, self._progress(name)
                )
            remove(state)

    def _progress(self, name: str) -> Callable[[int, int], None]:
        return lambda done, total: self.tell(
            "{}: {} of {} MiB".format(name, done >> 20, total >> 20)
        )
