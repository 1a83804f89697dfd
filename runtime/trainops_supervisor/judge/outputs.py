"""Find what a plan's `outputs` name, and check that it is whole."""

import glob
import os
import re
from typing import Callable, Collection, Dict, List, NamedTuple, Optional, Sequence

from trainops_supervisor import folder
from trainops_supervisor.failure import Failure
from trainops_supervisor.judge import files, formats
from trainops_supervisor.judge.files import Stamp

WEIGHTS = re.compile(
    r"\.(pt|pth|pth\.tar|ckpt|safetensors|bin|h5|keras|pb|onnx|tflite|om|npz|pkl|joblib|msgpack"
    r"|gguf|pdparams|pdiparams|index)$"
)
"""The usual names of weights. Any file that is not in BESIDE_WEIGHTS may be weights too."""
_TRAINING_STATE = r"(^|/)(optimizer|scheduler|scaler|rng_state\w*)\.(pt|pth|bin)$"
BESIDE_WEIGHTS = re.compile(
    r"(?i)\.(json|jsonl|txt|ya?ml|md|csv|log|out|err|config|pbtxt|py|png|html|tmp)$|tfevents"
    r"|(^|/)(checkpoint|training_args\.bin|fingerprint\.pb|(tokenizer|spiece)\.model)$"
    r"|" + _TRAINING_STATE
)
_NEVER_A_MODEL = re.compile(
    r"(^|/|_)config\.(json|ya?ml)$|(^|/)checkpoint$|\.tmp$|" + _TRAINING_STATE
)
_TOKENIZER = re.compile(r"(^|/)(tokenizer|vocab|merges|spiece|\w+_tokens\w*|README)\.\w+$")
_NUMBERED = re.compile(r"(?:^|[-_=./]|\be|step|epoch|iter|ckpt|checkpoint|model)\d|tmp|temp")
_MEANT_AS_WEIGHTS = re.compile(r"(?i)(weight|model|param|variables)[^/]*$")
NOT_WHOLE = "Look in the log for an error while it saved, or for a full disk. Then train again."


def is_log(name: str) -> bool:
    """Whether a file is one that is whole at any length."""
    return name.endswith((".log", ".out", ".err")) or "tfevents" in name


class NoOutput(Failure):
    """An entry of `outputs` matches nothing."""


class Output(NamedTuple):
    """What one entry of `outputs` stands for."""

    match: str
    """The newest file or folder that it matches."""
    weights: List[str]
    """The files that make it a model. Checkpoints that a later attempt superseded are left out."""


class Finder:
    """`origin` gives the number of the attempt that wrote a file. Later ones are higher."""

    def __init__(
        self,
        output_dir: str,
        stamps: Dict[str, Stamp],
        origin: Callable[[str], int],
        metric_files: Collection[str],
    ) -> None:
        self.output_dir = os.path.realpath(output_dir)
        self.stamps = stamps
        self.origin = origin
        self.metric_files = metric_files

    def require(
        self, outputs: Sequence[Sequence[str]], stray: Dict[str, str], work_dir: str = ""
    ) -> List[Output]:
        """Return each output, or raise a Failure. `stray` are links that lead out of the folder."""
        found, missing = [], []
        for patterns in outputs:
            options = [(pattern, self._find(pattern)) for pattern in patterns]
            present = [(pattern, output) for pattern, output in options if output]
            if not present:
                missing.append(" or ".join(patterns) + self._why_not(patterns, stray, work_dir))
                continue
            pattern, output = max(present, key=lambda pair: self._newest_origin(pair[1].weights))
            self.require_whole(self._not_superseded(pattern, self._named(pattern), output.weights))
            found.append(output)
        if missing:
            reason = "the job exited 0, but its output folder has no " + ", and no ".join(missing)
            raise NoOutput("missing_output", reason)
        return found

    def _find(self, pattern: str) -> Optional[Output]:
        if os.path.isabs(pattern):  # A benchmark's own model_dir.
            paths = filter(os.path.getsize, filter(os.path.isfile, glob.iglob(pattern)))
            newest = max(paths, key=os.path.getmtime, default=None)
            return (
                Output(os.path.relpath(os.path.realpath(newest), self.output_dir), [])
                if newest
                else None
            )
        matches = files.matches(pattern, self.stamps)
        match_of = {name: match for match, names in matches.items() for name in names}
        filled = [name for name in match_of if self.stamps[name].size]
        weights = [name for name in filled if not BESIDE_WEIGHTS.search(name)]
        if not weights and not any(map(self._is_empty_weights, match_of)):
            weights = self._without_weights(pattern, filled)
        if not weights:
            return None
        newest = max(weights, key=lambda name: (self.origin(name), self.stamps[name].modified))
        return Output(match_of[newest], self._not_superseded(pattern, weights, weights))

    def _without_weights(self, pattern: str, names: List[str]) -> List[str]:
        """Return what may be the result when nothing looks like weights, such as trees.json."""
        has_config = any(os.path.basename(name) == "config.json" for name in names)
        return [
            name
            for name in names
            if os.path.basename(name) == os.path.basename(pattern)
            or not (
                name in self.metric_files
                or _NEVER_A_MODEL.search(name)
                or (has_config and _TOKENIZER.search(name))
                or (pattern.endswith("*") and is_log(name))
            )
        ]

    def _not_superseded(self, pattern: str, names: List[str], weights: List[str]) -> List[str]:
        """Leave out earlier attempts' numbered files, such as checkpoints/step-100.pt."""
        newest, fixed = self._newest_origin(weights), len(re.split(r"[*?\[]", pattern)[0])
        return [
            name
            for name in names
            if self.origin(name) >= newest
            or not _NUMBERED.search(re.sub(r"\d+-of-\d+", "", name[fixed:]))
        ]

    def require_whole(self, names: List[str]) -> None:
        try:
            for name in names:
                path = folder.path_of(self.output_dir, name)
                if not self.stamps[name].size and name.endswith(".index"):
                    continue  # If it is a checkpoint's, its data file will say so.
                if WEIGHTS.search(name) and not self.stamps[name].size:
                    raise formats.Broken(path, "is empty")
                formats.check(formats.checkpoint_of(path) or path)
                if os.path.islink(path):  # Its target's name may give the format.
                    formats.check(os.path.realpath(path))
        except formats.Broken as broken:
            name = folder.name_of(broken.path, self.output_dir)
            reason = "the job exited 0, but its model is not whole: {} {}".format(name, broken)
            raise Failure("missing_output", reason, remedy=NOT_WHOLE) from broken

    def _named(self, pattern: str) -> List[str]:
        return [name for names in files.matches(pattern, self.stamps).values() for name in names]

    def _newest_origin(self, names: List[str]) -> int:
        return max(map(self.origin, names), default=0)

    def _is_empty_weights(self, name: str) -> bool:
        is_weights = WEIGHTS.search(name) or _MEANT_AS_WEIGHTS.search(name)
        return bool(is_weights and not self.stamps[name].size and not BESIDE_WEIGHTS.search(name))

    def _why_not(self, patterns: Sequence[str], stray: Dict[str, str], work_dir: str) -> str:
        """Explain what looks like the output and is not, if there is such a thing."""
        for pattern in patterns:
            top = pattern.split("/")[0]
            for name in (name for name in stray if name == top or files.matches(pattern, [name])):
                text = " ({} is a link to {}, which this attempt did not write in the folder)"
                return text.format(name, stray[name])
            named = self._named(pattern)
            for name in (name for name in named if not self.stamps[name].size):
                return " ({} is empty)".format(name)
            if named:
                return " ({} alone is no model)".format(", ".join(named[:3]))
            if work_dir and os.path.exists(folder.path_of(work_dir, pattern)):
                return " (it is in the job's working folder, which is not kept as output)"
        return ""


def left_behind(work_dir: str, outputs: Sequence[Sequence[str]], since: float) -> List[str]:
    """Return the new files near the top of the working folder that a `**/NAME` output matches."""
    wanted = [each for patterns in outputs for each in patterns if each.startswith("**/")]
    names = []
    for root, folders, entries in os.walk(work_dir) if wanted else ():
        paths = (os.path.join(root, entry) for entry in entries)
        names += [folder.name_of(path, work_dir) for path in paths]
        if root == work_dir:  # These hold the inputs and the output, of any size.
            folders[:] = [name for name in folders if name not in ("data", "output")]
        elif "/" in folder.name_of(root, work_dir):
            folders.clear()
    found = {name for pattern in wanted for name in files.matches(pattern, names)}
    return sorted(name for name in found if _is_new(folder.path_of(work_dir, name), since))


def _is_new(path: str, since: float) -> bool:
    return os.path.isfile(path) and not os.path.islink(path) and os.path.getmtime(path) >= since
