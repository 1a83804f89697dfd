"""What a working repository holds besides code: whatever git ignores, and what tools left there."""

import os
import re
import subprocess
from pathlib import Path

from pathspec import GitIgnoreSpec

from trainops.config.text import read_text

ALWAYS_CODE = ("job.lock", ".dockerignore")
# A folder's name, and what it then holds if a tool made it.
MADE_BY_TOOLS = {
    r".*": ("pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"),
    r"(tmp-)?checkpoint-\d+": ("trainer_state.json", "optimizer.pt"),
    r"lightning_logs": ("version_*",),
    r"wandb": ("*run-*",),
    r"mlruns": ("[0-9]*/meta.yaml",),
    r"\.ipynb_checkpoints": ("*",),
}


class NotCode:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listed = _ignored_by_git(folder)
        # Outside a repository, as in an unpacked archive, the top .gitignore still says it.
        file = folder / ".gitignore"
        is_used = self._listed is None and file.is_file()
        self._rules = GitIgnoreSpec.from_lines(read_text(file).splitlines() if is_used else [])
        self._folders = {Path(): False}

    def has_file(self, path: Path) -> bool:
        """`path` starts from the folder."""
        if str(path) in ALWAYS_CODE:
            return False
        return self.has_folder(path.parent) or self._is_ignored(str(path))

    def has_folder(self, path: Path) -> bool:
        if path not in self._folders:
            is_ignored = self.has_folder(path.parent) or self._is_ignored(f"{path}/")
            self._folders[path] = is_ignored or _is_made_by_a_tool(self.folder / path)
        return self._folders[path]

    def _is_ignored(self, name: str) -> bool:
        if self._listed is None:
            return self._rules.match_file(name)
        return name in self._listed or name.rstrip("/") in self._listed  # To git, a link is a file.


def _ignored_by_git(folder: Path) -> set[str] | None:
    """A tracked file is never among them. None if git does not look after this folder."""
    words = ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"]
    try:
        done = subprocess.run(["git", "-C", str(folder), *words], capture_output=True)
    except FileNotFoundError:
        return None
    names = set(os.fsdecode(done.stdout).split("\0"))
    return None if done.returncode or "./" in names else names


def _is_made_by_a_tool(folder: Path) -> bool:
    signs = (
        s for name, own in MADE_BY_TOOLS.items() if re.fullmatch(name, folder.name) for s in own
    )
    return any(next(folder.glob(sign), None) for sign in signs)
