"""Set an output's torn checkpoints aside, and choose the one to go on from."""

import os
import re
from typing import Dict, List, Optional, Tuple

from trainops_supervisor import folder
from trainops_supervisor.checkpoints import checking, finding
from trainops_supervisor.checkpoints.aside import Aside
from trainops_supervisor.checkpoints.checking import Files
from trainops_supervisor.checkpoints.finding import EPOCH, STEP, Checkpoint
from trainops_supervisor.judge import pickles

_FOR_RESUMING = re.compile(r"(?i)ckpt|checkpoint|last|latest|snapshot|resume|state(?!_dict)")
_OF_A_MODEL = re.compile(r"(?i)model|weights|best|net|\.pdparams$")
_PROGRESS = ("epoch", *checking.STEP_KEYS)
_EXPORTED = re.compile(r"(^|/)(adapter_|pytorch_)?model(-\d+-of-\d+)?\.(safetensors|bin)$")


class Choice:
    """Looking changes nothing. `apply` does."""

    def __init__(self, top: str, elsewhere: Dict[str, Files], is_strict: bool) -> None:
        self.top = top
        self.torn: List[Tuple[Checkpoint, str]] = []
        self.whole: List[Checkpoint] = []
        """The newest whole checkpoint of each series. Older ones are not opened."""
        for series in finding.find(top, by_number=is_strict):
            for index, checkpoint in enumerate(series):
                problem = checking.problem(top, series, index, elsewhere, is_strict)
                if problem:
                    self.torn.append((checkpoint, problem))
                elif checking.has_weights(top, checkpoint):
                    self.whole.append(checkpoint)
                    break
        self._steps: Dict[str, Optional[int]] = {}
        self.newest = self._newest(self.whole)

    def step(self, checkpoint: Checkpoint) -> Optional[int]:
        if checkpoint.name not in self._steps:
            self._steps[checkpoint.name] = checking.step(self.top, checkpoint)
        return self._steps[checkpoint.name]

    def apply(self, aside: Aside) -> None:
        torn = [name for checkpoint, _ in self.torn for name in checkpoint.parts]
        # A link to a torn file is torn too. It stays, to be led to a whole one.
        paths = {name: folder.path_of(self.top, name) for name in torn}
        links = {name: os.readlink(path) for name, path in paths.items() if os.path.islink(path)}
        for name in (name for name in torn if name not in links):
            aside.move(name)
        for parent in sorted({os.path.dirname(n) for n in torn + [c.name for c in self.whole]}):
            beside = [each for each in self.whole if os.path.dirname(each.name) == parent]
            aside.repoint(parent, self._newest(beside), torn)
        for name, target in links.items():
            if os.path.islink(paths[name]) and os.readlink(paths[name]) == target:
                aside.move(name)

    def _newest(self, checkpoints: List[Checkpoint]) -> Optional[Checkpoint]:
        """Times decide only where steps cannot, as a copy from the store has new times."""
        fitness = {each.name: fitness_of(self.top, each) for each in checkpoints}
        best = max(fitness.values(), default=0)
        fit = [each for each in checkpoints if best and fitness[each.name] == best]
        fit.sort(key=lambda c: os.path.getmtime(folder.path_of(self.top, c.name)), reverse=True)
        fit = fit[:4]
        if len(fit) > 1 and None not in map(self.step, fit):
            return max(fit, key=lambda each: self.step(each) or 0)
        return fit[0] if fit else None


def fitness_of(top: str, checkpoint: Checkpoint) -> int:
    """Return 2 for what is named as a checkpoint, 1 for a model, and 0 for what is neither."""
    name = os.path.basename(checkpoint.name)
    if not checking.has_weights(top, checkpoint) or _EXPORTED.search(checkpoint.name):
        return 0
    if "best" in name.lower():
        return 1
    place = os.path.basename(os.path.dirname(checkpoint.name))
    is_named = _FOR_RESUMING.search(name) or _FOR_RESUMING.search(place)
    if is_named or checkpoint.is_folder or checkpoint.unit in (STEP, EPOCH):
        return 2
    if _OF_A_MODEL.search(name) or name[0].isdigit():
        return 2 if checkpoint.unit else 1
    return 1 if pickles.top_values(folder.path_of(top, checkpoint.name), _PROGRESS) else 0
