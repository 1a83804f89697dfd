"""Whether one checkpoint is whole, and at which step it was saved."""

import os
import re
from typing import Collection, Dict, NamedTuple, Optional, Sequence, Set

from trainops_supervisor import folder, state
from trainops_supervisor.checkpoints.finding import NUMBER, STEP, Checkpoint
from trainops_supervisor.judge import formats, pickles

TRAINER_STATE, TRAINER_ARGS = "trainer_state.json", "training_args.bin"
INCOMPLETE = "checkpoint-is-incomplete.txt"
STEP_KEYS = ("global_step", "step", "iteration", "iter_num")
_WEIGHTS = re.compile(r"\.(pt|pth|tar|ckpt|safetensors|bin|distcp|pdparams|h5|keras|index)$")
_BESIDE = re.compile(r"(?i)optim|sched|scaler|rng|random_states|training_args|\.pdopt$")
_NEEDED = re.compile(
    r"(?i)(optim|sched|scaler|rng|random_states|rank|model)[^/]*\.(pt|pth|bin|pkl|safetensors)$"
    r"|\.pd(opt|params)$"
)
_TRAINER_OPTIMIZER = re.compile(r"optimizer[^/]*(\.pt|\.bin|/)|optim_states\.pt$")


class Files(NamedTuple):
    """What there is of a checkpoint. Names are below the output."""

    whole: Set[str]
    broken: Dict[str, str]
    """What is wrong with each of the others, such as `is cut short` or `is missing`."""


NONE = Files(set(), {})


def check_files(top: str, checkpoint: Checkpoint) -> Files:
    names, broken = checkpoint.files(top), {}
    for name in names:
        path = folder.path_of(top, name)
        try:
            formats.check(formats.checkpoint_of(path) or path)
        except formats.Broken as error:
            broken[folder.name_of(error.path, top)] = error.problem
        if checkpoint.is_folder and name.endswith("config.json") and state.is_damaged(path, {}):
            broken[name] = formats.CUT
    return Files(set(names).difference(broken), broken)


def problem(
    top: str, series: Sequence[Checkpoint], index: int, elsewhere: Dict[str, Files], is_strict: bool
) -> Optional[str]:
    """Return why `series[index]` is torn, if it is.

    `elsewhere` has what hosts with folders of their own hold of each checkpoint, by its key.
    """
    checkpoint = series[index]
    own, others = check_files(top, checkpoint), elsewhere.get(checkpoint.key, NONE)
    whole = own.whole | others.whole
    for name, text in sorted(own.broken.items()):
        if text != formats.MISSING or name not in whole:
            return "{} {}".format(_inner(name, checkpoint), text)
    for name in sorted(others.broken.keys() - whole):
        return "{} {} on another host".format(_inner(name, checkpoint), others.broken[name])

    names = {_inner(name, checkpoint) for name in whole}
    if INCOMPLETE in names:
        return "it holds " + INCOMPLETE
    is_trainers = checkpoint.is_folder and _is_trainers(top, series, names)
    if is_trainers and TRAINER_STATE not in names:
        return TRAINER_STATE + " is missing"
    if is_trainers and not any(map(_is_weights, names)):
        return "it has no weights"
    if not is_strict:
        return None
    lack = _optimizer_lack(top, series[index : index + 2], names) if is_trainers else None
    if lack:
        return lack
    if checkpoint.is_folder and not any(map(_is_weights, names)):
        return "it has no weights" if _should_have_weights(top, series, names) else None
    if _is_after_latest(top, series, checkpoint):
        return "`latest` does not name it yet"
    # A script that was killed between two files has left each of them whole.
    last = series[min(index + 1, len(series) - 1)]
    had = _kinds(last, [*last.files(top), *elsewhere.get(last.key, NONE).whole])
    has = _kinds(checkpoint, whole)
    lacking = sorted(name.replace("#", str(checkpoint.number)) for name in had - has)
    return "it has no " + lacking[0] if has < had else None


def step(top: str, checkpoint: Checkpoint) -> Optional[int]:
    """Return the step that a checkpoint or its name records. An epoch is not a step."""
    path = folder.path_of(top, checkpoint.name)
    if checkpoint.is_folder:
        saved = state.read(os.path.join(path, TRAINER_STATE), {"global_step": state.count})
        values = saved or {}
    else:
        values = pickles.top_values(path, STEP_KEYS)
    for key in STEP_KEYS:
        if state.count(values.get(key)):
            return int(values[key])
    is_step = checkpoint.unit == NUMBER and re.search(r"(^|/)checkpoint-#/$", checkpoint.series)
    return checkpoint.number if checkpoint.unit == STEP or is_step else None


def has_weights(top: str, checkpoint: Checkpoint) -> bool:
    return any(_is_weights(_inner(name, checkpoint)) for name in checkpoint.files(top))


def _inner(name: str, checkpoint: Checkpoint) -> str:
    is_inside = name.startswith(checkpoint.name + "/")
    return name[len(checkpoint.name) + 1 :] if is_inside else os.path.basename(name)


def _is_weights(name: str) -> bool:
    return bool(_WEIGHTS.search(name) and not _BESIDE.search(name))


def _should_have_weights(top: str, series: Sequence[Checkpoint], names: Collection[str]) -> bool:
    """A folder such as epoch_3 may hold only samples, or weights of a kind that is not known."""
    is_begun = all(name.endswith("config.json") or _BESIDE.search(name) for name in names)
    return is_begun or any(has_weights(top, each) for each in series[:3])


def _is_trainers(top: str, series: Sequence[Checkpoint], names: Set[str]) -> bool:
    """Whether transformers' Trainer wrote it. It finishes one checkpoint before it begins the next,
    so several with no state are a script's own."""
    if not re.search(r"(^|/)checkpoint-#/$", series[0].series):
        return TRAINER_STATE in names
    if any(os.path.exists(folder.path_of(top, c.name + "/" + TRAINER_STATE)) for c in series):
        return True
    return len(series) == 1 and (TRAINER_ARGS in names or not names)


def _optimizer_lack(top: str, with_last: Sequence[Checkpoint], names: Set[str]) -> Optional[str]:
    """A Trainer's state is written last, but a copy from the store may lack any file."""
    if any(not any(map(_TRAINER_OPTIMIZER.search, last.files(top))) for last in with_last[1:]):
        return None  # Some scripts remove the optimizer, to save room.
    path = folder.path_of(top, with_last[0].name)
    arguments = pickles.values(os.path.join(path, TRAINER_ARGS), ("save_only_model",))
    has_optimizer = any(map(_TRAINER_OPTIMIZER.search, names))
    needs_optimizer = arguments.get("save_only_model") is False or "scheduler.pt" in names
    if needs_optimizer and not has_optimizer:
        return "optimizer.pt is missing"
    # DeepSpeed may keep the scheduler in its own files.
    if "optimizer.pt" in names and "scheduler.pt" not in names:
        return "scheduler.pt is missing"
    return None


def _is_after_latest(top: str, series: Sequence[Checkpoint], checkpoint: Checkpoint) -> bool:
    """DeepSpeed names a checkpoint in `latest` once all its ranks have saved."""
    if not os.path.basename(checkpoint.name).startswith("global_step"):
        return False
    parent = os.path.dirname(folder.path_of(top, checkpoint.name))
    text = folder.read_bytes(os.path.join(parent, "latest"), size=100)
    named = [c for c in series if os.path.basename(c.name).encode() == (text or b"").strip()]
    is_unnamed = named[0].number < checkpoint.number if named else len(series) == 1 and not text
    is_deepspeeds = any(name.endswith("_states.pt") for name in checkpoint.files(top))
    return is_unnamed and is_deepspeeds


def _kinds(checkpoint: Checkpoint, names: Collection[str]) -> Set[str]:
    """Return the names of the files that resuming needs, without what differs at each save."""
    needed = [_inner(name, checkpoint) for name in names]
    needed = [name for name in needed if _NEEDED.search(name) and "best" not in name]
    step = r"(?<!rank)(?<!rank[-_=])(?<![\d.])0*{}(?!\d)".format(checkpoint.number)
    varying = step + r"|\d+\.\d+|(?<=epoch)[-_=]?\d+"
    return {name if checkpoint.is_folder else re.sub(varying, "#", name) for name in needed}
