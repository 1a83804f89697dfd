"""Whose an output's files are, and whether the present attempt may call them its model."""

import os
import re
from typing import Collection, Dict, List, Set

from trainops_supervisor import folder, manifest
from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json
from trainops_supervisor.judge import files
from trainops_supervisor.judge.evidence import COPIED, DONE, NAN, Evidence
from trainops_supervisor.judge.outputs import BESIDE_WEIGHTS, NOT_WHOLE, WEIGHTS, is_log
from trainops_supervisor.metrics import STEP_NAMES, Metrics, is_loss

NOTHING_NEW = "Give the job more to do, such as more steps, or deploy it again to train anew."
NAN_REMEDY = "Lower the learning rate or check the data, and deploy again to train anew."
CHECKPOINT = re.compile(WEIGHTS.pattern + "|ckpt|checkpoint")


class Ownership:
    """The output as it is now. `origins` gives the index of the attempt that wrote each file."""

    def __init__(self, evidence: Evidence, metric_files: Collection[str]) -> None:
        self.evidence = evidence
        self.stamps = files.scan(evidence.plan["output_dir"])
        self.origins = {name: evidence.origin(name, stamp) for name, stamp in self.stamps.items()}
        self.warnings: List[str] = []
        self._metric_files = metric_files
        self._hashes: Dict[str, str] = {}

    def require(self, weights: List[str], own: Metrics) -> Set[int]:
        """Raise unless this attempt may call these files its model.

        Return the attempts that made them: a file that was written again unchanged is still theirs.
        """
        attempts, present = self.evidence.attempts, self.evidence.present
        is_declared = bool(self.evidence.plan["outputs"])
        main = self._main_files(weights)
        makers = {self._maker(name) for name in main}
        has_new_model = any(self._is_trusted(self.origins[name]) for name in main)
        self._require_not_from_nan(main, makers, own)
        for name in (name for name in main if not is_log(name)):
            index = self.origins[name]
            if name in attempts[index]["unfinished"] and (is_declared or index == present):
                reason = "{} was still being written when its process was ended".format(name)
                remedy = "Have the job wait until the file is closed." if index == present else ""
                raise Failure("missing_output", reason, remedy=remedy or NOT_WHOLE)
        if not is_declared and has_new_model:  # Any of the rest may be an old checkpoint.
            return makers

        earlier: Dict[int, List[str]] = {}
        for name in weights:
            index = self.origins[name]
            attempt = attempts[index]
            if attempt["outcome"] == NAN and index != present:
                raise _from_nan(name, attempt)
            is_needed = is_declared or attempt["outcome"] == COPIED
            if is_needed and not (has_new_model or self._was_trained_further(index)):
                raise _stale(name, attempt)
            if index != present:
                earlier.setdefault(index, []).append(name)
        for index, names in earlier.items():
            text = "this attempt did not write {}, which is from {}"
            self.warnings.append(text.format(some(names), attempts[index]["label"]))
        if makers and not earlier and all(attempts[each]["outcome"] == COPIED for each in makers):
            self.warnings.append("the model is byte for byte that of " + attempts[0]["label"])
        return makers

    def _main_files(self, weights: List[str]) -> List[str]:
        """Return the files of which one must be new, for the model to be new."""
        main = [name for name in weights if not BESIDE_WEIGHTS.search(name)]
        # Beside files that are named as weights, a smaller one of another name is only a note.
        size = max((self.stamps[name].size for name in main if WEIGHTS.search(name)), default=0)
        main = [name for name in main if WEIGHTS.search(name) or self.stamps[name].size >= size]
        return main or [name for name in weights if name not in self._metric_files] or weights

    def _require_not_from_nan(self, main: List[str], makers: Set[int], own: Metrics) -> None:
        """Raise if the model can only be a NaN attempt's checkpoint, copied or exported again."""
        attempts, present = self.evidence.attempts, self.evidence.present
        if not main or attempts[present]["outcome"] == NAN:
            return
        savers = {i for name, i in self.origins.items() if CHECKPOINT.search(name)} | makers
        for index in range(present, -1, -1):
            attempt = attempts[index]
            if attempt["outcome"] == NAN and index in savers and index <= max(makers):
                raise _from_nan(main[0], attempt)
            written = own if index == present else attempt.get("written") or {}
            if any(map(is_loss, [*attempt["metrics"], *written])) and attempt["outcome"] != NAN:
                return

    def _maker(self, name: str) -> int:
        origin, earlier = self.origins[name], self.evidence.hashed(self.stamps[name].size)
        is_rewritten = origin == self.evidence.present and earlier
        return earlier.get(self.sha256(name), origin) if is_rewritten else origin

    def _is_trusted(self, index: int) -> bool:
        return index == self.evidence.present or self.evidence.attempts[index]["outcome"] in DONE

    def _was_trained_further(self, index: int) -> bool:
        """Whether a later attempt trained and saved a checkpoint, but kept an earlier best."""
        attempts = self.evidence.attempts
        savers = {origin for name, origin in self.origins.items() if WEIGHTS.search(name)}
        return attempts[index]["outcome"] != COPIED and any(
            is_loss(name) or name.lower() in STEP_NAMES
            for later in savers
            if later > index and self._is_trusted(later)
            for name in attempts[later]["metrics"]
        )

    def sha256(self, name: str) -> str:
        path = os.path.realpath(folder.path_of(self.evidence.plan["output_dir"], name))
        if path not in self._hashes:
            self._hashes[path] = manifest.sha256(path)
        return self._hashes[path]


def _from_nan(name: str, attempt: Json) -> Failure:
    if attempt.get("is_guess"):
        reason = "evidence.json was lost, so {} may be from {}, whose loss was NaN or infinite"
        return Failure("missing_output", reason.format(name, attempt["label"]), remedy=NAN_REMEDY)
    reason = "the job exited 0, but {} is from {}, whose loss was NaN or infinite"
    return Failure(NAN, reason.format(name, attempt["label"]), remedy=NAN_REMEDY)


def _stale(name: str, attempt: Json) -> Failure:
    how = "" if attempt["outcome"] == COPIED else ", which did not finish"
    reason = "the job exited 0, but wrote no new model: {} is from {}{}"
    return Failure("missing_output", reason.format(name, attempt["label"], how), remedy=NOTHING_NEW)


def some(items: List[str], separator: str = ", ") -> str:
    more = " and {:,} more".format(len(items) - 5) if len(items) > 5 else ""
    return separator.join(items[:5]) + more
