"""Where things are on this machine."""

import os
from pathlib import Path

from trainops.errors import InputError, did_you_mean, listing
from trainops.installation import IS_CHECKOUT
from trainops.installation import SOURCE as SOURCE

# ansible.cfg's search paths.
ANSIBLE_SEARCHES = {
    "roles_path": "roles",
    "action_plugins": "plugins/action",
    "callback_plugins": "plugins/callback",
    "filter_plugins": "plugins/filter",
    "lookup_plugins": "plugins/lookup",
    "library": "plugins/modules",
    "module_utils": "plugins/module_utils",
}


def workspace() -> Path:
    """The folder that holds inventory/ and jobs/: here or above, else the checkout, else here."""
    here = Path.cwd()
    for folder in (here, *here.parents):
        if (folder / "inventory").is_dir() and (folder / "jobs").is_dir():
            return folder
    return SOURCE if IS_CHECKOUT else here


def layers() -> list[Path]:
    """Where a template or a role is looked for: the workspace, then trainops itself."""
    return list(dict.fromkeys([workspace(), SOURCE]))


def names_in(folder: str) -> list[str]:
    """The workspace's environments or jobs."""
    return sorted(path.name for path in (workspace() / folder).glob("*") if path.is_dir())


def home() -> Path:
    """The folder of runs and of each environment's state."""
    return Path(os.environ.get("TRAINOPS_HOME") or workspace() / ".trainops").expanduser().resolve()


def cache() -> Path:
    """The folder of downloads and Python environments. All of it can be made again."""
    base = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    return Path(os.environ.get("TRAINOPS_CACHE") or base / "trainops").expanduser().resolve()


def shown(path: Path | str) -> str:
    """A path as short as it can be typed from here."""
    path = Path(path).absolute()
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def locate(name: str, folder: str, noun: str, flag: str) -> Path:
    """Resolve `--env` or `--job`: a name under `folder` in the workspace, or a path."""
    parent = workspace() / folder
    named = [] if name.startswith((".", "/", "~")) else [parent / name]
    for candidate in (*named, Path(name).expanduser()):
        if name and candidate.exists():
            return Path(os.path.normpath(candidate.absolute()))
    if not parent.is_dir():
        problem = f'there is no {noun} "{name}", and this folder is not in a workspace'
        raise InputError.at(flag, problem, "Go to yours, or make one: invoke init DIR")
    names = names_in(folder)
    raise InputError.at(
        flag,
        f'there is no {noun} "{name}"',
        f"{did_you_mean(name, names)}{shown(parent)}/ has {listing(names)}. A path works too.",
    )
