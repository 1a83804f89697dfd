"""Find the checkpoints in an output folder, by their names and layout."""

import os
import re
from typing import Dict, Iterator, List, NamedTuple, Tuple

from trainops_supervisor import folder
from trainops_supervisor.judge import files

_UNITS = r"global_?steps?|steps?|iter(?:ation)?s?|epochs?"
_FOLDER = re.compile(
    r"(?i)(?:(?:checkpoint|ckpt)[-_]?)?(?:(?:checkpoint|ckpt|{})[-_=]?\d+[-_]?)+".format(_UNITS)
    + r"|(?:checkpoint[-_])?(?:last|latest)|.+\.ckpt"
)
_SUFFIX = re.compile(
    r"\.(?:pt|pth|pth\.tar|ckpt|safetensors|keras|weights\.h5|pdparams|pdopt)$"
    r"|(?<=^pytorch_model)\.bin$|\.index$|\.data-\d{5}-of-\d{5}$"
)
_RANK = re.compile(r"(?i)(?:rank|shard|part|node|worker|fold|seed)[-_=]?\d+|\d+-of-\d+|-v\d+$")
MOST_SERIES = 100
"""A folder with more holds data, of which only the newest files can have been cut."""
STEP, EPOCH, NUMBER = "step", "epoch", "number"


class Checkpoint(NamedTuple):
    name: str
    """Its folder or its main file, below the output."""
    parts: List[str]
    """What is set aside if it is torn: its folder, or the files that were saved together."""
    is_folder: bool
    unit: str
    """What the number in its name counts. Empty if there is none."""
    number: int
    series: str
    """Checkpoints of one series supersede each other."""

    @property
    def key(self) -> str:
        """The same on every host, whichever ranks' files that host has."""
        return "{}\n{}".format(self.series, self.number)

    def files(self, top: str) -> List[str]:
        """Return the names of its files, below the output."""
        if not self.is_folder:
            return self.parts
        return [self.name + "/" + name for name in files.scan(folder.path_of(top, self.name))]


def find(top: str, by_number: bool) -> List[List[Checkpoint]]:
    """Return each series, newest first.

    Files with one stem belong together, as 3.pdparams and 3.pdopt do. With `by_number`, so do those
    with one number, such as model-100.pt and optimizer-100.pt.
    """
    series: Dict[str, List[Checkpoint]] = {}
    for checkpoint in _below(top, "", by_number):
        series.setdefault(checkpoint.series, []).append(checkpoint)
    return [sorted(each, key=lambda c: -c.number) for _, each in sorted(series.items())]


def is_of_one_rank(name: str) -> bool:
    return _RANK.search(name) is not None


def _below(top: str, parent: str, by_number: bool) -> Iterator[Checkpoint]:
    folders, names = _entries(top, parent)
    for name in folders:
        if _is_checkpoint(top, parent + name):
            unit, number = _number(name)
            series = parent + (re.sub(r"\d+", "#", name) if unit else name) + "/"
            yield Checkpoint(parent + name, [parent + name], True, unit, number, series)
        else:
            yield from _below(top, parent + name + "/", by_number)
    groups: Dict[Tuple[str, str, int], List[str]] = {}
    for name in _saved(names):
        stem = _SUFFIX.sub("", name)
        unit, number = _number(stem)
        is_alone = not by_number or name.endswith(".ckpt") or "best" in name.lower()
        series = stem if not unit else _without_numbers(stem) if is_alone else "#" + unit
        groups.setdefault((parent + series, unit, number), []).append(parent + name)
    wanted = {series for series, _, _ in groups}
    if len(wanted) > MOST_SERIES:
        newest = sorted(
            groups, key=lambda key: -os.lstat(folder.path_of(top, groups[key][0])).st_mtime
        )
        wanted = {series for series, _, _ in newest[:MOST_SERIES]}
    for (series, unit, number), parts in (each for each in groups.items() if each[0][0] in wanted):
        yield Checkpoint(min(parts, key=_importance), parts, False, unit, number, series)


def _entries(top: str, parent: str) -> Tuple[List[str], List[str]]:
    """Return a folder's folders, and its other entries. Links to folders are left out."""
    path = folder.path_of(top, parent)
    try:
        found = [
            (folder.name_of(e.path, path), e.is_dir(follow_symlinks=False))
            for e in os.scandir(path)
            if not (e.is_symlink() and os.path.isdir(e.path))
        ]
    except OSError:
        return [], []
    return sorted(n for n, is_dir in found if is_dir), sorted(n for n, d in found if not d)


def _saved(names: List[str]) -> List[str]:
    """Return those that a training may have saved. An index counts only beside its data."""
    with_data = {name.rpartition(".data-")[0] + ".index" for name in names if ".data-" in name}
    found = (name for name in names if not name.startswith(".") and _SUFFIX.search(name))
    return [name for name in found if not name.endswith(".index") or name in with_data]


def _is_checkpoint(top: str, name: str) -> bool:
    """Whether a folder is one checkpoint, and not a place for several."""
    folders, names = _entries(top, name)
    if any(each.endswith(".distcp") for each in names):
        return True
    inner = [f for f in folders if _FOLDER.fullmatch(f) and not f.startswith("global_step")]
    steps = {_number(_SUFFIX.sub("", each)) for each in _saved(names)}
    is_place = inner or sum(unit in (STEP, EPOCH) for unit, _ in steps) > 1
    return bool(_FOLDER.fullmatch(os.path.basename(name))) and not is_place


def _number(stem: str) -> Tuple[str, int]:
    """Return the unit and the number that order a name. Ranks and scores are not such numbers."""
    stem = _RANK.sub("", stem)
    for unit, pattern in (
        (STEP, r"(?:steps?|iter(?:ation)?s?|\.ckpt)[-_=]?(\d{1,15})"),
        (EPOCH, r"(?:epochs?|(?<![a-z])ep)[-_=]?(\d{1,15})"),
        (NUMBER, r"(?:^|(?<!\d)\.|[-_]|ckpt|checkpoint|model)(\d{1,15})(?!\.?\d|[a-z])"),
    ):
        match = re.search(pattern, stem, re.I)
        if match:
            return unit, int(match.group(1))
    return "", 0


def _without_numbers(stem: str) -> str:
    """Return what the names of one series share. Each rank has a series of its own."""
    return re.sub(r"[\d.]*\d", "#", stem) + "".join(_RANK.findall(stem))


def _importance(name: str) -> Tuple[bool, str]:
    is_beside = re.search(r"optim|sched|scaler|rng|ema|\.pdopt$|\.data-", os.path.basename(name))
    return bool(is_beside), name
