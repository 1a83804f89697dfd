"""evidence.json: a run's attempts, how each ended, and which of them wrote each output file.

The output is listed when an attempt begins. What has changed since the last listing belongs to the
attempt before, so nothing has to be recorded at the moment of a crash.
"""

import contextlib
import os
import time
from typing import Dict, List, Optional, Sequence

from trainops_supervisor import folder, manifest, state
from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json, Launch
from trainops_supervisor.judge import files, metric_files
from trainops_supervisor.judge.files import Stamp
from trainops_supervisor.judge.outputs import WEIGHTS
from trainops_supervisor.metrics import Metrics, nan_loss

FORMAT = 1
CLOCK_TICK = 0.01
"""How far a file's time may be behind the clock."""
FINISHED, EVICTED, NAN, COPIED = "finished", "evicted", "nan_loss", "copied"
"""Outcomes. Any other is the code of the attempt's failure, and None means that it was lost."""
DONE = (FINISHED, EVICTED)
"""After these, the next attempt may rightly find nothing left to do."""

_ATTEMPT: state.Shape = {
    "label": state.text,
    "outcome": state.optional(state.text),
    "began": state.optional(state.number),
    "metrics": state.METRICS,
    "written": state.optional(state.METRICS),
    "unreadable": state.optional(state.by_name(state.text)),
    "problem": state.optional(state.text),
    "unfinished": state.list_of(state.text),
}
_FILE: state.Shape = {
    "size": state.count,
    "modified": state.number,
    "attempt": state.count,
    "sha256": state.optional(state.text),
}
_SHAPE: state.Shape = {
    "format": state.one_of(FORMAT),
    "attempts": state.list_of(state.having(_ATTEMPT)),
    "files": state.by_name(state.having(_FILE)),
}


class Evidence:
    """`is_takeover` says that an attempt of this launch may have run already."""

    def __init__(self, launch: Launch, plan: Json, is_takeover: bool) -> None:
        self.launch = launch
        self.plan = plan
        stored = state.read(launch.evidence, _SHAPE)
        count = len(stored["attempts"]) if stored else 0
        if stored and not (count and all(f["attempt"] < count for f in stored["files"].values())):
            stored = None
        self.was_damaged = stored is None and os.path.lexists(launch.evidence)
        # With no list, as in a copy or a folder that came back from the store, the plan knows.
        earlier = dict(_attempt("an earlier attempt"), **(plan.get("earlier") or {}))
        if is_takeover and earlier["outcome"] in DONE:
            earlier = _attempt("an earlier attempt")
        earlier["is_guess"] = is_takeover
        self.attempts: List[Json] = stored["attempts"] if stored else [earlier]
        self.began: float = self.attempts[-1].get("began") or time.time()
        self._files: Dict[str, Json] = stored["files"] if stored else {}
        self._by_stamp = _by_stamp(self._files)

    @property
    def present(self) -> int:
        """The index of the attempt that began last."""
        return len(self.attempts) - 1

    def begin(self, attempt: int) -> None:
        """Note what is in the output before this attempt writes. A second call does nothing."""
        if self.attempts[-1]["label"] == self._label(attempt):
            return
        stamps = files.scan(self.plan["output_dir"])
        unchanged = {name: self._entry(name, stamp) for name, stamp in stamps.items()}
        self._files = {
            name: unchanged[name] or dict(stamp._asdict(), attempt=self.present, sha256=None)
            for name, stamp in stamps.items()
        }
        self._by_stamp = _by_stamp(self._files)
        self._keep_written_metrics()
        self._hash_weights()
        began = time.time() - CLOCK_TICK
        self.attempts.append(dict(_attempt(self._label(attempt)), began=began))
        folder.retry_on_full_disk(self._save)
        # The job's other files may be on a disk with another clock.
        self.began = min(os.path.getmtime(self.launch.evidence), began)

    def end(self, attempt: int, outcome: str, metrics: Metrics, unfinished: Sequence[str]) -> None:
        """Record how an attempt ended. Only the judge's FINISHED replaces an earlier outcome."""
        last = self.attempts[-1]
        if last["label"] != self._label(attempt) or last["outcome"] == NAN:
            return
        if nan_loss(metrics) or outcome == NAN:
            last["outcome"] = NAN
        elif last["outcome"] is None or outcome == FINISHED:
            last["outcome"] = outcome
        last["metrics"] = dict(last["metrics"], **metrics)
        last["unfinished"] = sorted({*last["unfinished"], *unfinished})
        with contextlib.suppress(OSError):  # It then counts as lost.
            self._save()

    def origin(self, name: str, stamp: Stamp) -> int:
        """Return the index of the attempt that wrote a file, even if it has been renamed since."""
        entry = self._entry(name, stamp)
        return int(entry["attempt"]) if entry else self.present

    def hashed(self, size: int) -> Dict[str, int]:
        """Return the SHA-256 of the earlier weights of this size, each with its origin."""
        alike = (each for each in self._files.values() if each["size"] == size and each["sha256"])
        return {each["sha256"]: each["attempt"] for each in alike}

    def _entry(self, name: str, stamp: Stamp) -> Optional[Json]:
        entry = self._files.get(name)
        is_same = entry and (entry["size"], entry["modified"]) == stamp
        return entry if is_same else self._by_stamp.get(stamp)

    def _keep_written_metrics(self) -> None:
        """Read the last attempt's metric files, before the next can overwrite them."""
        last = self.attempts[-1]
        names = [name for name, entry in self._files.items() if entry["attempt"] == self.present]
        try:
            written = metric_files.read(self.plan, names)
        except Failure as failure:
            last["problem"] = failure.reason
            return
        last.update(written=written.values, unreadable=written.unreadable)
        if nan_loss(written.values) and last["outcome"] != COPIED:
            last["outcome"] = NAN

    def _hash_weights(self) -> None:
        """Hash the files that would prove nothing if the next attempt only wrote them again."""
        patterns = [pattern for each in self.plan["outputs"] for pattern in each]
        found = (files.matches(pattern, self._files).values() for pattern in patterns)
        outputs = {name for matches in found for names in matches for name in names}
        for name, entry in self._files.items():
            outcome = self.attempts[entry["attempt"]]["outcome"]
            is_wanted = name in outputs or (outcome == NAN and WEIGHTS.search(name))
            if is_wanted and outcome in (*DONE, NAN, COPIED) and not entry["sha256"]:
                with contextlib.suppress(OSError):
                    entry["sha256"] = manifest.sha256(folder.path_of(self.plan["output_dir"], name))

    def _label(self, attempt: int) -> str:
        return "attempt {} of launch {}".format(attempt, self.launch.number)

    def _save(self) -> None:
        content = {"format": FORMAT, "attempts": self.attempts, "files": self._files}
        folder.write(self.launch.evidence, content)


def earlier_launch(number: int, code: Optional[str], models: List[str], metrics: Metrics) -> Json:
    """Return a plan's `earlier`, from the verdict of the launch that is being resumed.

    Only a judge that has accepted the outputs lists `models`. An eviction vouches for nothing.
    """
    outcome = NAN if code == NAN or nan_loss(metrics) else FINISHED if models else "failed"
    return {"label": "launch {}".format(number), "outcome": outcome, "metrics": metrics}


def copied_from(run_id: str) -> Json:
    """Return a plan's `earlier`, for a run that starts with a copy of another's output."""
    return {"label": "run " + run_id, "outcome": COPIED}


def _attempt(label: str) -> Json:
    return {"label": label, "outcome": None, "metrics": {}, "unfinished": []}


def _by_stamp(entries: Dict[str, Json]) -> Dict[Stamp, Json]:
    """For renamed files. Two files of one tick can share a stamp, so the hash is left out."""
    return {Stamp(e["size"], e["modified"]): dict(e, sha256=None) for e in entries.values()}
