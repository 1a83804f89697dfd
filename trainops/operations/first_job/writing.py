"""Writes the guesses as a job.yml that a person can go on with."""

import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from trainops.checks.files import check_job
from trainops.config.job import FILE_NAMES, load_job
from trainops.errors import Finding, InputError
from trainops.operations.first_job.guesses import Guess, Guesser
from trainops.paths import shown

HEADER = "# Guessed by `trainops init --job`. docs/train/own-script.md says how to go on."
NEXT_STEPS = """\
# resources: {gpu: 1}
# replicas: {worker: 2}
# retries: 2
# expect: {loss: "< 0.5"}
"""


@dataclass(frozen=True)
class FirstJob:
    path: Path
    guesses: list[Guess]
    warnings: list[Finding]


def write_first_job(folder: Path) -> FirstJob:
    folder = Path(os.path.normpath(folder.expanduser().absolute()))
    if not folder.is_dir():
        raise InputError.at(shown(folder), "is not a folder", "Name the folder of your code.")
    for path in (folder / name for name in FILE_NAMES):
        if os.path.lexists(path):
            remedy = "It was left as it is. To have a new one, move it away first."
            raise InputError.at(shown(path), "is there already", remedy)
    guesser, path = Guesser(folder), folder / FILE_NAMES[0]
    guesses = guesser.guesses()
    text = as_yaml(guesses).encode(errors="backslashreplace")
    with path.open("xb") as file:
        file.write(text)
    try:
        found = [each for each in check_job(load_job(path)) if each.severity == "error"]
    except InputError as error:
        found = list(error.findings)
    return FirstJob(
        path, guesses, guesser.warnings + [replace(f, severity="warning") for f in found]
    )


def as_yaml(guesses: list[Guess]) -> str:
    sections: dict[str, dict[str, Guess]] = {}
    for guess in guesses:
        section, _, name = guess.key.partition(".")
        sections.setdefault(section, {}).setdefault(name, guess)
    lines = [HEADER]
    for section, items in sections.items():
        lines += [] if "" in items else [f"{section}:"]
        for name, guess in items.items():
            key, why = f"  {written(name)}" if name else section, " ".join(guess.why.split())
            lines.append(f"{key}: {written(guess.value)}  # {why}")
    return "\n".join([*lines, "", NEXT_STEPS])


def written(value: str | int | list[str]) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(written, value))}]"
    is_plain = isinstance(value, str) and re.fullmatch(
        r"-?[A-Za-z_][\w./@-]*|hf://[\w./@-]+", value
    )
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)
