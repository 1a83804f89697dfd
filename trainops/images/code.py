"""A job's code: the files of its folder, less its data and what is ignored."""

import hashlib
import os
import re
import shutil
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from importlib import resources
from pathlib import Path

from pathspec import GitIgnoreSpec

from trainops import paths
from trainops.config.checksums import sha256
from trainops.config.job import Job
from trainops.config.text import read_text
from trainops.errors import InputError
from trainops.images import requirements
from trainops.images.not_code import NotCode

NEVER_CODE = (".git", ".venv", ".trainops", "__pycache__", "*.pyc", ".env", "*odps_config.ini")


def code_files(job: Job) -> list[Path]:
    """List a job's code files, sorted and relative to its folder. Links are followed.

    Whatever hashes or copies a job starts here, so this is where a data set is refused.
    """
    sizes: dict[Path, int] = {}
    # A run's copy was measured when it was made, and must stay fit to resume.
    is_original = job.folder == job.home
    for path in _walk(job):
        sizes[path.relative_to(job.folder)] = path.stat().st_size
        if is_original and len(sizes) > job.spec.max_code_files:
            problem = f"holds more than {job.spec.max_code_files:,} files"
            raise _too_much(job, problem, dict.fromkeys(sizes, 1), "max_code_files")
    if is_original and (total := sum(sizes.values())) > job.spec.max_code_size:
        problem = f"holds {total / 2**20:,.0f} MiB, over its {job.spec.max_code_size >> 20:,} MiB"
        raise _too_much(job, problem, sizes, "max_code_size")
    return sorted(sizes)


def _walk(job: Job) -> Iterator[Path]:
    ignored = _ignored(job.folder)
    has_exceptions = any(pattern.include is False for pattern in ignored.patterns)
    skipped = {*job.local_inputs.values(), paths.home(), paths.cache()}
    skipped.update((job.folder / path).resolve() for path in job.saved_paths)
    if job.file.is_file():
        yield job.file
    # A run's copy has been through this, and lies in a folder that git ignores.
    not_code = NotCode(job.folder) if job.follows_gitignore and job.folder == job.home else None

    def is_left_out(path: Path, is_folder: bool = False) -> bool:
        rule = ignored.check_file(f"{path}/" if is_folder else path).include
        if rule is None and not_code:  # A `!PATH` in .dockerignore brings an ignored path back.
            return not_code.has_folder(path) if is_folder else not_code.has_file(path)
        return bool(rule)

    for root, folders, names in os.walk(job.folder, followlinks=True):
        here = Path(root)
        inside = here.relative_to(job.folder)
        excluded = skipped | {folder.resolve() for folder in (here, *here.parents)}
        folders[:] = [
            name
            for name in folders
            if name not in NEVER_CODE
            and (has_exceptions or not is_left_out(inside / name, is_folder=True))
            and (here / name).resolve() not in excluded
        ]
        for path in (here / name for name in names if not is_left_out(inside / name)):
            if path.is_file() and path.resolve() not in skipped:
                yield path


def _too_much(job: Job, problem: str, weights: dict[Path, int], key: str) -> InputError:
    tops: Counter[str] = Counter()
    for path, weight in weights.items():
        tops[path.parts[0]] += weight
    [(top, weight)] = tops.most_common(1)
    share = f"; {weight / tops.total():.0%} of that is {top}" if weight * 10 > tops.total() else ""
    hint = "" if job.follows_gitignore else " `gitignore: true` leaves out what git ignores."
    return InputError.at(
        paths.shown(job.folder),
        f"{problem}, to be copied into every run and image{share}",
        "Name data under inputs in job.yml, or list it in .dockerignore. "
        f"If it belongs with the code, raise {key} in job.yml.{hint}",
    )


def digest(folder: Path, files: Iterable[Path]) -> str:
    whole = hashlib.sha256()
    for relative in files:
        content = bytes.fromhex(sha256(folder / relative))
        is_program = os.access(folder / relative, os.X_OK)
        whole.update(bytes(relative) + bytes([0, is_program]) + content)
    return whole.hexdigest()


def copy_code(job: Job, target: Path) -> None:
    for relative in code_files(job):
        (target / relative).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(job.folder / relative, target / relative)
    requirements.remove_passwords(job, target)


def copy_runtime(packages: Iterable[str], target: Path) -> None:
    for name in packages:
        source = Path(str(resources.files(name)))
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(source, target / name, ignore=ignore, dirs_exist_ok=True)


def set_modes(top: Path, mode: int) -> None:
    """Give a folder and all in it one mode, with `x` for all where the owner has it."""
    for path in (top, *top.rglob("*")):
        old = path.lstat().st_mode
        wanted = mode | (0o111 if old & 0o100 else 0)
        if stat.S_IMODE(old) != wanted and not stat.S_ISLNK(old):
            path.chmod(wanted)


def runtime_digest(package: str) -> str:
    source = Path(str(resources.files(package)))
    return digest(source, sorted(path.relative_to(source) for path in source.rglob("*.py")))


def _ignored(folder: Path) -> GitIgnoreSpec:
    file = folder / ".dockerignore"
    patterns = []
    for line in map(str.strip, read_text(file).splitlines() if file.is_file() else []):
        if line and not line.startswith("#"):
            # Unlike git, Docker anchors every pattern at the top of the folder.
            negation = "!" if line.startswith("!") else ""
            line = re.sub(r"\\(?![][!# ])", "/", line)  # A separator, as it is on Windows.
            patterns.append(f"{negation}/{os.path.normpath(line.lstrip('!')).lstrip('/')}")
    return GitIgnoreSpec.from_lines([*patterns, *NEVER_CODE])
