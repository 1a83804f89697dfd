"""Check a project without Paddle. Reads a JSON request on stdin, and writes JSON findings."""

import json
import os
import sys
import tempfile
import time
from typing import Any, Dict, Iterator, List

from trainops_paddle_v1.errors import Mistake, Place
from trainops_paddle_v1.flags import parse_flags
from trainops_paddle_v1.folders import link_together
from trainops_paddle_v1.lint import lint_python, lint_script
from trainops_paddle_v1.loading import load_config, provider_file
from trainops_paddle_v1.model import Model, Source
from trainops_paddle_v1.reading import Reader

READ_SECONDS = 10
"""How long to read each file list. Training checks the remaining rows as it reads them."""


def check(entry: str, arguments: List[str], has_all_data: bool) -> Iterator[Mistake]:
    commands = [(("", 0), ["--config=" + entry, *arguments])]
    if entry.endswith(".sh"):
        mistakes, commands = lint_script(entry)
        yield from mistakes
        if mistakes:
            return
    for place, words in commands:
        try:
            yield from _check_training(place, words, has_all_data)
        except Mistake as mistake:
            yield mistake


def _check_training(place: Place, words: List[str], has_all_data: bool) -> Iterator[Mistake]:
    flags = parse_flags(words, place)
    if not os.path.isfile(flags.config):
        raise Mistake("there is no {}".format(flags.config), "Name the trainer's config.", place)
    # The config is run next, which shows exactly which of its branches are entered.
    mistakes = [m for m in lint_python(flags.config) if m.severity == "error"]
    if not mistakes:
        model = load_config(flags.config, flags.config_args)
        sources = [source for source in (model.train, model.test) if source]
        mistakes = [m for file in {*map(provider_file, sources)} for m in lint_python(file)]
        if has_all_data and all(m.severity == "warning" for m in mistakes):
            met = [m for source in sources for m in _read(model, source)]
            mistakes = met + [m for m in mistakes if m.place not in {each.place for each in met}]
    yield from sorted(mistakes, key=lambda mistake: mistake.place)


def _read(model: Model, source: Source) -> Iterator[Mistake]:
    deadline = time.monotonic() + READ_SECONDS
    try:
        for _ in Reader(model, source, source is model.train).rows():
            if time.monotonic() > deadline:
                break
    except Mistake as mistake:
        yield mistake


def main(request: Dict[str, Any]) -> None:
    # What the user's code prints must not mix with the findings.
    with open(os.dup(1), "w") as replies, tempfile.TemporaryDirectory() as work:
        os.dup2(2, 1)
        link_together(work, request["code"], request["inputs"])
        os.chdir(work)
        found = check(request["entry"], request["arguments"], request["has_all_data"])
        json.dump([[*m.place, m.problem, m.remedy, m.severity] for m in found], replies)


if __name__ == "__main__":
    main(json.load(sys.stdin))
