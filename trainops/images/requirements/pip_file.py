"""requirements.txt, as pip reads it."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from trainops.config import lookalikes
from trainops.errors import InputError, did_you_mean
from trainops.images.requirements import pyproject
from trainops.images.requirements.declared import Declared, is_url, path_in

SHORT = {
    "-r": "--requirement",
    "-c": "--constraint",
    "-e": "--editable",
    "-i": "--index-url",
    "-f": "--find-links",
}
WITH_VALUE = (
    *SHORT.values(),
    "--extra-index-url",
    "--trusted-host",
    "--no-binary",
    "--only-binary",
)
FLAGS = ("--no-index", "--pre")
NO_EFFECT = ("--prefer-binary", "--require-hashes")
# A value ends where the next option starts.
OPTION = re.compile(r"(--[\w-]*|-\w?)[=\s]*?(?:[=\s]*(?!-)(\S.*?))?(?:\s+(?=-)|\s*$)")


def read(
    declared: Declared, file: Path, are_constraints: bool = False, inside: tuple[Path, ...] = ()
) -> None:
    if (real := declared.place(file).resolve()) not in inside:
        for number, line in _lines(declared.text(file)):
            where = f"{declared.shown(file)}:{number}"
            read_line(declared, line, where, file.parent, are_constraints, (*inside, real))


def read_line(
    declared: Declared,
    line: str,
    where: str,
    base: Path,
    is_constraint: bool = False,
    inside: tuple[Path, ...] = (),
) -> None:
    """Read a line of a file that is in the folder `base`."""
    line = re.sub(r"--hash[= ]\S+", "", line).strip()
    with declared.collecting():
        if line.startswith("-"):
            for name, value in _options(line, where):
                _apply(declared, name, value, where, base, inside)
        elif line and is_constraint:
            declared.constraints.append(declared.requirement(line, where))
        elif line:
            pyproject.require(declared, line, where, [Path(), base])


def _lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line without its comment, joined to those that continue it, with its number."""
    first, joined = 0, ""
    for number, raw in enumerate([*text.split("\n"), ""], start=1):
        line = re.sub(r"(^|\s)#.*", "", raw).rstrip()
        first, joined = first or number, joined + line.removesuffix("\\")
        if not line.endswith("\\"):
            yield first, joined
            first, joined = 0, ""


def _options(line: str, where: str) -> Iterator[tuple[str, str]]:
    for short, value in OPTION.findall(line) or [("-", "")]:
        name = SHORT.get(short, short)
        if name not in (known := (*WITH_VALUE, *FLAGS, *NO_EFFECT)):
            remedy = f"{did_you_mean(name, known)}docs/train/packages.md lists the options."
            raise InputError.at(where, f"the option {name} is not supported", remedy)
        if bool(value) != (name in WITH_VALUE):
            problem = f"{name} takes {'no' if value else 'a'} value"
            raise InputError.at(where, problem, "Write one option or package on each line.")
        if "://" in value and (odd := lookalikes.first(value)):
            raise InputError.at(where, f"the line holds {odd}", lookalikes.REMEDY)
        yield name, value.strip("\"'") if value[:1] in "\"'" else value


def _apply(
    declared: Declared, name: str, value: str, where: str, base: Path, inside: tuple[Path, ...]
) -> None:
    if name in ("--requirement", "--constraint"):
        if is_url(value):
            remedy = "Download it into the job's folder, and name that file."
            raise InputError.at(where, "a file at a URL could change unnoticed", remedy)
        file = Path(os.path.normpath(base / path_in(value)))
        read(declared, file, name == "--constraint", inside)
    elif name == "--editable":
        pyproject.require(declared, value, where, [Path(), base], is_editable=True)
    elif name not in NO_EFFECT:
        declared.option(name, value or "yes", where, base)
