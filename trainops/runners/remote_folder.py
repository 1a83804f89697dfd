"""A run's folder on another machine, and its copy on this one."""

import base64
import os
import shutil
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from trainops.errors import StageError
from trainops.runners.agent import Agent
from trainops.runs.events import event_files
from trainops.runs.tails import Tails
from trainops_supervisor import folder
from trainops_supervisor.agent import find_tails, list_logs, read_events, read_launch


@dataclass(frozen=True)
class RemoteFolder:
    agent: Agent
    path: str
    copy: Path
    tails: Tails | None = None
    """If given, the logs go there and not into the copy."""

    def sync(self, launch: int, with_logs: bool, has_ended: bool = False) -> bool:
        """Copy what is new of a launch's state and logs. Return whether the disk there is full.

        A launch that has ended is copied whole, and only once.
        """
        copy, marker = self.copy, self.copy / f"mirrored-{launch}"
        if has_ended and marker.exists():
            return False
        is_placing = with_logs and self._place_tails()
        logs, starts = (self.tails.folder, self.tails.starts) if self.tails else (copy / "logs", {})
        logs.mkdir(parents=True, exist_ok=True)
        while True:
            sizes = {path.name: path.stat().st_size for path in logs.glob("*.log")}
            ends = {name: starts.get(name, 0) + sizes.get(name, 0) for name in starts | sizes}
            state = copy.glob(f"launches/{launch}/**/*.json")
            crcs = {str(path.relative_to(copy)): zlib.crc32(path.read_bytes()) for path in state}
            reply = self.agent.call(
                read_launch, self.path, launch, crcs, ends if with_logs else None
            )
            for name, text in reply["logs"].items():
                # At its offset, since another command may be copying the same bytes.
                log = os.open(self._inside(logs, name), os.O_WRONLY | os.O_CREAT, 0o644)
                os.pwrite(log, text.encode("latin-1"), sizes.get(name, 0))
                os.close(log)
            for name, content in reply["state"].items():
                path = self._inside(copy, name, f"launches/{launch}")
                folder.write_bytes(str(path), content.encode("latin-1"), durable=False)
            if not ((has_ended or is_placing) and reply["has_more"]):
                break
        if has_ended and not self.tails:
            marker.touch()
        return bool(reply["is_full"])

    def sync_events(self) -> bool:
        """Copy what is new of the output's event files to events/. False if it has no output."""
        copy = self.copy / "events"
        copy.mkdir(parents=True, exist_ok=True)
        while True:
            with FileLock(copy.with_suffix(".lock")):
                sizes = {str(p.relative_to(copy)): p.stat().st_size for p in event_files(copy)}
                reply = self.agent.call(read_events, f"{self.path}/output", sizes)
                for name in sizes.keys() - reply["files"].keys() if reply["exists"] else ():
                    (copy / name).unlink()
                for name, piece in reply["files"].items():
                    data = base64.b64decode(piece["data"])
                    _extend(self._inside(copy, name), piece["offset"], data)
            if not reply["has_more"]:
                return bool(reply["exists"])

    def _place_tails(self) -> bool:
        """Ask where the wanted lines begin. Return False if there is no need to."""
        if self.tails is None or self.tails.is_placed:
            return False
        names = self.agent.call(list_logs, self.path)
        lines = {name: self.tails.lines_of(name.removesuffix(".log")) for name in names}
        self.tails.place(self.agent.call(find_tails, self.path, lines))
        return True

    def _inside(self, top: Path, name: str, below: str = "") -> Path:
        path = Path(os.path.normpath(top / name))
        if top / below not in path.parents or "\0" in name:
            problem = f"lists {name}, which is outside it"
            raise StageError.at(self.path, problem, "Check the Python that runs there.")
        return path


def download(agents: Iterable[Agent], source: str, target: Path) -> Path:
    """Replace `target` with a folder's contents, whole or not at all. Later agents' files win."""
    draft = target.with_suffix(f".{os.getpid()}")
    draft.mkdir(parents=True, exist_ok=True)
    try:
        for agent in agents:
            agent.download(source, draft)
        shutil.rmtree(target, ignore_errors=True)
        draft.rename(target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    return target


def _extend(path: Path, offset: int, data: bytes) -> None:
    if offset == 0:  # It is new, or has been written again and is shorter.
        path.unlink(missing_ok=True)
    if data:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("ab") as file:
            file.write(data)
