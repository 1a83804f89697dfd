"""`invoke init`: a folder for a team's own inventories and jobs, apart from trainops itself."""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from pathspec import GitIgnoreSpec

from trainops.errors import Finding, InputError, listing
from trainops.installation import LINK
from trainops.paths import ANSIBLE_SEARCHES, SOURCE, shown

EXAMPLES = ("inventory", "jobs", "samples")
SECRETS = (".trainops/", "odps_config.ini", ".vault-password", ".env")
GITIGNORE = "\n".join(
    [
        "# Secrets stay out of git. .trainops/ holds keys and kubeconfigs as well as runs.",
        *SECRETS,
        "# Made on each machine.",
        *(f"/{LINK}", "/.venv/", "/bundle/", "/result/", ".ansible/", "__pycache__/", ""),
    ]
)


@dataclass
class InitResult:
    folder: Path
    written: list[str] = field(default_factory=list)
    kept: list[str] = field(default_factory=list)
    """Files that were there already, and differ from ours."""
    warnings: list[Finding] = field(default_factory=list)


def make_workspace(folder: Path) -> InitResult:
    """Add missing files, and change none. Examples deleted from a full workspace stay so."""
    made = InitResult(folder.expanduser().absolute())
    if made.folder.resolve() == SOURCE or any(
        made.folder.resolve().is_relative_to(SOURCE / part) for part in EXAMPLES
    ):
        raise InputError.at(shown(folder), "is part of trainops itself", "Name another folder.")
    is_whole = all((made.folder / name).exists() for name in ("inventory", "jobs", "ansible.cfg"))
    files = {".gitignore": (GITIGNORE.encode(), False)}
    if not is_whole:
        # ansible.cfg comes last, so an interrupted init does not look whole.
        files |= {**dict(_examples()), "ansible.cfg": (_ansible_config().encode(), False)}
    _refuse_obstacles(made.folder, list(files))
    for name, (content, is_program) in files.items():
        path = made.folder / name
        if not os.path.lexists(path):
            _write(path, content, is_program)
            made.written.append(name)
        elif not path.is_file() or path.read_bytes() != content:
            made.kept.append(name)
    _link(made)
    _check_ignored(made)
    return made


def _examples() -> Iterator[tuple[str, tuple[bytes, bool]]]:
    ignored = GitIgnoreSpec.from_lines(GITIGNORE.splitlines())
    for path in sorted(path for part in EXAMPLES for path in (SOURCE / part).rglob("*")):
        name = path.relative_to(SOURCE).as_posix()
        if path.is_file() and not ignored.match_file(name):
            # job.yml tells editors where its schema is.
            content = path.read_bytes().replace(b"=../../docs/", f"=../../{LINK}/docs/".encode())
            yield name, (content, bool(path.stat().st_mode & 0o100))


def _ansible_config() -> str:
    """Return our ansible.cfg, with search paths that lead to the toolkit, then the workspace."""
    keys = "|".join(ANSIBLE_SEARCHES)
    ours = (SOURCE / "ansible.cfg").read_text()
    return re.sub(rf"^({keys}) = (.*)$", rf"\1 = {LINK}/\2:\2", ours, flags=re.MULTILINE)


def _refuse_obstacles(folder: Path, names: list[str]) -> None:
    for parent in sorted({parent for name in names for parent in (folder / name).parents}):
        if os.path.lexists(parent) and not parent.is_dir():
            remedy = "Nothing was written. Move it away, or name another folder."
            raise InputError.at(shown(parent), "is not a folder", remedy)


def _write(path: Path, content: bytes, is_program: bool) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.trainops-draft")
    draft.touch(mode=0o777 if is_program else 0o666)
    draft.write_bytes(content)
    draft.rename(path)


def _link(made: InitResult) -> None:
    link = made.folder / LINK
    if link.resolve() == SOURCE:
        return
    leads_to_trainops = (link / "plugins/action/trainops_state.py").exists()
    if link.is_symlink() and (leads_to_trainops or not link.exists()):
        link.unlink()
    if link.exists():
        problem = "is yours, so plain ansible-playbook will not find the roles"
        remedy = "Tasks still work. To fix this, rename it and run `invoke init` again."
        made.warnings.append(Finding(shown(link), problem, remedy, "warning"))
    else:
        link.symlink_to(SOURCE)
        made.written.append(LINK)


def _check_ignored(made: InitResult) -> None:
    file = made.folder / ".gitignore"
    lines = file.read_text(errors="replace").splitlines() if file.is_file() else []
    ignored = GitIgnoreSpec.from_lines(lines)
    if exposed := [name for name in SECRETS if not ignored.match_file(name)]:
        remedy = f"Add lines for {listing(exposed)}."
        made.warnings.append(Finding(shown(file), "lets secrets into git", remedy, "warning"))
