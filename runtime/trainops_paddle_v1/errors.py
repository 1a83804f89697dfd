"""Mistakes in a project, each with its file, its line and the fix."""

import difflib
import os
import re
import sys
import traceback
from typing import Iterable, List, Optional, Tuple

Place = Tuple[str, int]
"""A file and a line. No file means the flags, and line 0 means the whole file."""

HERE = os.path.dirname(os.path.abspath(__file__))
V1_MODULES = ("paddle.trainer_config_helpers", "paddle.trainer.PyDataProvider2")
PYTHON_2 = {"xrange": "range", "unicode": "str", "long": "int", "basestring": "str"}


class Mistake(Exception):
    severity = "error"

    def __init__(self, problem: str, remedy: str, place: Optional[Place] = None) -> None:
        """By default, the place is the user's line that is running."""
        super().__init__(problem)
        self.problem = problem
        self.remedy = remedy
        self.place = place or caller()

    def __str__(self) -> str:
        file, line = self.place
        where = "{}:{}".format(file, line) if line else file or "paddle train"
        return "{}: {}\n  {}".format(where, self.problem, self.remedy)


class MissingPackage(Mistake):
    """An import failed here. It is a warning, since the job's own Python may have the package."""

    severity = "warning"


def caller() -> Place:
    frame = sys._getframe()
    while frame.f_back and not _is_users(frame.f_code.co_filename):
        frame = frame.f_back
    return _short(frame.f_code.co_filename), frame.f_lineno


def explained(error: BaseException, file: str) -> Mistake:
    """Turn an exception from the user's code into a Mistake at the line that raised it."""
    if isinstance(error, Mistake):
        return error
    frames = [f for f in traceback.extract_tb(error.__traceback__) if _is_users(f.filename)]
    place = (_short(frames[-1].filename), frames[-1].lineno or 0) if frames else (file, 0)
    problem = "{}: {}".format(type(error).__name__, error)
    if isinstance(error, SyntaxError):
        place = (_short(error.filename or file), error.lineno or 0)
        return Mistake(error.msg, "Write it for Python 3: print(x), and except E as e.", place)
    name = re.match(r"name '(\w+)' is not defined", str(error))
    if isinstance(error, NameError) and name:
        offered = [
            n for module in V1_MODULES for n in getattr(sys.modules.get(module), "__all__", ())
        ]
        return undefined(name.group(1), offered, place)
    if isinstance(error, ImportError) and not (error.name or "paddle").startswith("paddle"):
        return MissingPackage(problem, "The job's requirements must bring it.", place)
    if isinstance(error, ImportError):
        remedy = "Of v1, there are only paddle.trainer_config_helpers and PyDataProvider2."
        return Mistake(problem, remedy, place)
    return Mistake(problem, "Fix that line.", place)


def undefined(name: str, offered: List[str], place: Place) -> Mistake:
    """`offered` are the names that the file has from v1."""
    if name in PYTHON_2:
        return Mistake("{} is Python 2".format(name), "Write {}.".format(PYTHON_2[name]), place)
    remedy = did_you_mean(name, offered).strip()
    if not offered:
        remedy = "Define it, or import * from {}.".format(" or ".join(V1_MODULES))
    elif name == "batch_size":
        remedy = "Give a number, or first: batch_size = get_config_arg('batch_size', int, 128)"
    default = "Define it. Of v1, there is only: {}.".format(", ".join(offered))
    return Mistake("{} is not defined, or not supported".format(name), remedy or default, place)


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    by_folded = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(word.lower(), by_folded, n=1, cutoff=0.85)
    return 'Did you mean "{}"? '.format(by_folded[close[0]]) if close else ""


def _is_users(file: str) -> bool:
    libraries = (HERE, os.path.dirname(os.__file__), "<")
    return not file.startswith(libraries) and "site-packages" not in file


def _short(file: str) -> str:
    return os.path.relpath(file) if file.startswith(os.getcwd() + os.sep) else file
