"""train.list and test.list: a data file on each line."""

import os
import re
from typing import List

from trainops_files import limits
from trainops_files.text import Unreadable, read_text
from trainops_paddle_v1.errors import Mistake, did_you_mean
from trainops_paddle_v1.model import Source


def listed_files(source: Source) -> List[str]:
    """Return the files in a list. As in v1, paths are relative to the job's folder."""
    if not os.path.exists(source.list_file):
        problem = "there is no {}".format(source.list_file)
        raise Mistake(problem, "Write it, with one data file on each line.", source.place)
    try:
        text = read_text(source.list_file, limits.LIST_BYTES)
    except Unreadable as error:
        raise Mistake(error.problem, error.remedy, (source.list_file, error.line)) from None
    files = []
    for number, line in enumerate(text.split("\n"), 1):
        # Explorer's "Copy as path" and spreadsheets add the quotes.
        name = line.replace("\u200b", "").strip().strip('"').replace("\\", "/")
        if os.path.isfile(name):
            files.append(name)
        elif name and not name.startswith("#"):
            problem = "{} does not exist".format(name[:200])
            raise Mistake(problem, _remedy(name), (source.list_file, number))
    return files


def _remedy(name: str) -> str:
    if re.match("[A-Za-z]:/", name):
        return "That is a path on Windows. Give it from the job's folder."
    folder = os.path.dirname(name) or "."
    beside = os.listdir(folder) if os.path.isdir(folder) and os.access(folder, os.R_OK) else []
    hint = did_you_mean(os.path.basename(name), beside)
    return hint + "Give one path a line, from the job's folder. An input is the folder NAME/."
