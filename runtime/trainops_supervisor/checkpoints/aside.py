"""Move checkpoints out of the output, and correct what still points at them."""

import contextlib
import os
import re
import shutil
from typing import List, Optional

from trainops_supervisor import folder
from trainops_supervisor.checkpoints.finding import Checkpoint
from trainops_supervisor.folder import Launch

FOLDER = "set-aside"
_POINTER = re.compile(r"latest(\.txt)?|last_checkpoint|checkpoint")
_LAST = re.compile(r"(checkpoint[-_])?(last|latest)(-v\d+)?(\.\w+)?")
_TENSORFLOWS = "model_checkpoint_path:"


class Aside:
    """A folder beside the output. No script searches it, and no verdict counts it."""

    def __init__(self, launch: Launch, output_dir: str, attempt: int) -> None:
        self.name = "{}/launch-{}-attempt-{}".format(FOLDER, launch.number, attempt)
        self._path = os.path.join(launch.run_dir, self.name)
        self._top = output_dir
        with contextlib.suppress(OSError):  # A rename cannot cross two mounts of one folder.
            if os.path.samefile(os.path.join(launch.run_dir, "output"), output_dir):
                self._top = os.path.join(launch.run_dir, "output")

    def move(self, name: str) -> None:
        source, target = folder.path_of(self._top, name), folder.path_of(self._path, name)
        while os.path.lexists(target):
            target += "~"
        if os.path.lexists(source):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            shutil.move(source, target)

    def repoint(self, parent: str, whole: Optional[Checkpoint], moved: List[str]) -> None:
        """Lead a folder's `latest`, `last.ckpt` and the like to its newest whole checkpoint."""
        wanted = os.path.basename(whole.name) if whole else ""
        gone = [os.path.basename(name) for name in moved if os.path.dirname(name) == parent]
        for entry in sorted({*os.listdir(folder.path_of(self._top, parent)), *gone}):
            name = os.path.join(parent, entry)
            path = folder.path_of(self._top, name)
            is_like = whole and os.path.splitext(entry)[1] in ("", os.path.splitext(wanted)[1])
            if os.path.islink(path):
                if _LAST.fullmatch(entry) and os.path.basename(os.readlink(path)) in gone:
                    self.move(name)
                    if is_like:
                        os.symlink(wanted, path)
            elif entry in gone:
                if _LAST.fullmatch(entry) and whole and is_like and not whole.is_folder:
                    self._copy(whole.name, path)
            elif _POINTER.fullmatch(entry) and os.path.isfile(path):
                self._rewrite(name, wanted, gone)

    def _copy(self, name: str, path: str) -> None:
        """A link would not do: the next save would write through it."""
        shutil.copy2(folder.path_of(self._top, name), path + ".tmp")
        os.replace(path + ".tmp", path)

    def _rewrite(self, name: str, wanted: str, gone: List[str]) -> None:
        path = folder.path_of(self._top, name)
        text = os.fsdecode(folder.read_bytes(path, size=1 << 20) or b"")
        if text.startswith(_TENSORFLOWS):
            named, wanted = text.split('"')[1:2], wanted[: -len(".index")]
            is_stale = bool(named) and not _exists(path, named[0] + ".index")
            kept = [n for n in re.findall(r'paths: "(.*)"', text) if _exists(path, n + ".index")]
            lines = ['{} "{}"\n'.format(_TENSORFLOWS, wanted)]
            new = "".join(lines + ['all_model_checkpoint_paths: "{}"\n'.format(n) for n in kept])
        else:
            is_deepspeeds = wanted.startswith("global_step") and wanted.startswith(text[:11])
            is_lost = is_deepspeeds and not (text and _exists(path, text))
            is_stale = bool(is_lost) or os.path.basename(text.strip()) in gone
            new = os.path.join(os.path.dirname(text.strip()), wanted)
        if is_stale:
            self.move(name)
            if wanted:
                folder.write_bytes(path, os.fsencode(new))


def is_pointer(name: str) -> bool:
    return bool(_POINTER.fullmatch(name) or _LAST.fullmatch(name))


def _exists(pointer: str, named: str) -> bool:
    places = (named, os.path.basename(named))
    return any(os.path.exists(os.path.join(os.path.dirname(pointer), each)) for each in places)
