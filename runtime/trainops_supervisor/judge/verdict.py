"""Judge an attempt that exited 0: its outputs, whose they are, and its metrics."""

import os
import re
from typing import Dict, List, Optional, Sequence, Set

from trainops_supervisor import folder, manifest, masking, rules
from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json
from trainops_supervisor.judge import files, links, metric_files
from trainops_supervisor.judge.evidence import COPIED, DONE, NAN, Evidence
from trainops_supervisor.judge.outputs import BESIDE_WEIGHTS, NOT_WHOLE, WEIGHTS, Finder, is_log
from trainops_supervisor.log_metrics import MOST_METRICS
from trainops_supervisor.metrics import STEP_NAMES, Readings, is_loss, nan_loss, spelling

NOTHING_NEW = "Give the job more to do, such as more steps, or deploy it again to train anew."
NAN_REMEDY = "Lower the learning rate or check the data, and deploy again to train anew."
CHECKPOINT = re.compile(WEIGHTS.pattern + "|ckpt|checkpoint")
UNKNOWN = "is unknown, as "
BAD_METRIC = "Have the job report a number there, or correct `metrics` or `expect` in job.yml."


class Judge:
    """`run` raises a Failure or writes the manifest. The attributes are for the verdict."""

    def __init__(self, evidence: Evidence, logged: Readings, hidden: Sequence[str]) -> None:
        self.evidence, self.plan, self.hidden = evidence, evidence.plan, hidden
        self.readings = logged
        self.models: List[str] = []
        self.warnings: List[str] = []
        self.manifest_sha256: Optional[str] = None
        self._sources = [s for s in self.plan.get("metric_sources", ()) if not s["log"]]
        self._metric_files = {metric_files.DEFAULT, *(s["file"] for s in self._sources)}
        self._stamps: Dict[str, files.Stamp] = {}
        self._origins: Dict[str, int] = {}
        self._hashes: Dict[str, str] = {}

    def run(self) -> None:
        evidence, output_dir = self.evidence, self.plan["output_dir"]
        stray = links.settle(self.plan, evidence.launch.run_dir, evidence.began)
        self._stamps = files.scan(output_dir)
        self._origins = {name: evidence.origin(name, s) for name, s in self._stamps.items()}
        written = [name for name, origin in self._origins.items() if origin == evidence.present]
        own = self.readings = self._without_sources(self.readings)
        own.update(metric_files.read(output_dir, written, self.plan.get("metric_sources", ())))
        if self.plan.get("stop_on_nan") and nan_loss(own.values):
            raise Failure(NAN, "its final {} is NaN or infinite".format(nan_loss(own.values)))

        finder = Finder(output_dir, self._stamps, self._origins.__getitem__, self._metric_files)
        outputs = finder.require(self.plan["outputs"], stray)
        weights = sorted({name for output in outputs for name in output.weights})
        if not outputs:  # Whatever it has saved is its model.
            weights = [n for n, s in self._stamps.items() if s.size and WEIGHTS.search(n)]
            finder.require_whole([name for name in weights if name in written])
        try:
            makers = self._require_own(weights)
        except Failure as failure:
            if failure.code != NAN:  # What this attempt itself has missed says more.
                self._require_rules([r for r in self.plan["expect"] if _has(own, r["metric"])])
            raise
        self._add_earlier_metrics(makers)
        self.models = [output.match for output in outputs]
        self._require_rules(self.plan["expect"])

        if stray:
            text = "these links lead to nothing in the output, so the model leaves them out: "
            self.warnings.append(text + _some(list(stray)))
        problems = [" ".join(pair) for pair in self.readings.unreadable.items()]
        problems += [
            n + " is NaN or infinite" for n, v in self.readings.values.items() if v is None
        ]
        if problems:
            self.warnings.append("these metrics have no number: " + _some(problems, "; "))
        self._write_manifest(weights)

    @property
    def metrics(self) -> Json:
        """The metrics for the verdict. Those that a rule names are there, under its spelling."""
        values = self.readings.values
        named = [rule["metric"] for rule in (*self.plan["expect"], *self.plan.get("promote", ()))]
        named += [source["name"] for source in self.plan.get("metric_sources", ())]
        kept = dict(list(values.items())[:MOST_METRICS])
        kept.update(
            (n, values[spelling(n, values)]) for n in named if spelling(n, values) in values
        )
        return {masking.hide(name, self.hidden): value for name, value in kept.items()}

    def _without_sources(self, logged: Readings) -> Readings:
        """Leave out the logged metrics that the job says are in a file or a summary."""
        elsewhere = {source["name"].lower() for source in self._sources}
        values = {n: v for n, v in logged.values.items() if n.lower() not in elsewhere}
        return Readings(values, logged.unreadable)

    def _require_own(self, weights: List[str]) -> Set[int]:
        """Raise unless this attempt may call these files its model.

        Return the attempts that made them: a file that was written again unchanged is still theirs.
        """
        attempts, present = self.evidence.attempts, self.evidence.present
        is_declared = bool(self.plan["outputs"])
        main = self._main_files(weights)
        makers = {self._maker(name) for name in main}
        has_new_model = any(self._is_trusted(self._origins[name]) for name in main)
        self._require_not_from_nan(main, makers)
        for name in (name for name in main if not is_log(name)):
            index = self._origins[name]
            if name in attempts[index]["unfinished"] and (is_declared or index == present):
                reason = "{} was still being written when its process was ended".format(name)
                remedy = "Have the job wait until the file is closed." if index == present else ""
                raise Failure("missing_output", reason, remedy=remedy or NOT_WHOLE)
        if not is_declared and has_new_model:  # Any of the rest may be an old checkpoint.
            return makers

        earlier: Dict[int, List[str]] = {}
        for name in weights:
            index = self._origins[name]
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
            self.warnings.append(text.format(_some(names), attempts[index]["label"]))
        if makers and not earlier and all(attempts[each]["outcome"] == COPIED for each in makers):
            self.warnings.append("the model is byte for byte that of " + attempts[0]["label"])
        return makers

    def _main_files(self, weights: List[str]) -> List[str]:
        """Return the files of which one must be new, for the model to be new."""
        main = [name for name in weights if not BESIDE_WEIGHTS.search(name)]
        # Beside files that are named as weights, a smaller one of another name is only a note.
        size = max((self._stamps[name].size for name in main if WEIGHTS.search(name)), default=0)
        main = [name for name in main if WEIGHTS.search(name) or self._stamps[name].size >= size]
        return main or [name for name in weights if name not in self._metric_files] or weights

    def _require_not_from_nan(self, main: List[str], makers: Set[int]) -> None:
        """Raise if the model can only be a NaN attempt's checkpoint, copied or exported again."""
        attempts, present = self.evidence.attempts, self.evidence.present
        if not main or attempts[present]["outcome"] == NAN:
            return
        savers = {i for name, i in self._origins.items() if CHECKPOINT.search(name)} | makers
        for index in range(present, -1, -1):
            attempt = attempts[index]
            if attempt["outcome"] == NAN and index in savers and index <= max(makers):
                raise _from_nan(main[0], attempt)
            own = self.readings.values if index == present else attempt.get("written") or {}
            if any(map(is_loss, [*attempt["metrics"], *own])) and attempt["outcome"] != NAN:
                return

    def _maker(self, name: str) -> int:
        origin, earlier = self._origins[name], self.evidence.hashed(self._stamps[name].size)
        is_rewritten = origin == self.evidence.present and earlier
        return earlier.get(self._sha256(name), origin) if is_rewritten else origin

    def _is_trusted(self, index: int) -> bool:
        return index == self.evidence.present or self.evidence.attempts[index]["outcome"] in DONE

    def _was_trained_further(self, index: int) -> bool:
        """Whether a later attempt trained and saved a checkpoint, but kept an earlier best."""
        attempts = self.evidence.attempts
        savers = {origin for name, origin in self._origins.items() if WEIGHTS.search(name)}
        return attempts[index]["outcome"] != COPIED and any(
            is_loss(name) or name.lower() in STEP_NAMES
            for later in savers
            if later > index and self._is_trusted(later)
            for name in attempts[later]["metrics"]
        )

    def _add_earlier_metrics(self, makers: Set[int]) -> None:
        """Add the metrics of earlier attempts that are about this same model."""
        attempts, present, own = self.evidence.attempts, self.evidence.present, self.readings
        readings, used = Readings(), set()
        for index in range(max(makers, default=0), present):
            attempt = attempts[index]
            if attempt["outcome"] in DONE:
                readings.update(self._without_sources(Readings(attempt["metrics"])))
            elif index not in makers or attempt["outcome"] in (NAN, COPIED):
                continue
            if attempt.get("problem"):  # Its file would have won over all of these.
                readings = Readings(
                    {}, dict.fromkeys(readings.values, UNKNOWN + attempt["problem"])
                )
            readings.update(Readings(attempt.get("written"), attempt.get("unreadable")))
            used.add(index)
        borrowed = [name for name in readings.values if not _has(own, name)]
        if borrowed:
            self.warnings.append("these metrics are an earlier attempt's: " + _some(borrowed))
        readings.update(own)
        self.readings = readings

        for name in sorted(self._metric_files.intersection(self._origins)):
            if self._origins[name] not in (present, *used):
                label = attempts[self._origins[name]]["label"]
                self.warnings.append("{} is from {}, so it does not count".format(name, label))
        for source in (each for each in self._sources if not _has(readings, each["name"])):
            where = source["file"] or "summaries"
            readings.unreadable[source["name"]] = UNKNOWN + "this attempt wrote no " + where
        if len(readings.values) > MOST_METRICS:
            self.warnings.append("only the first {:,} metrics are kept".format(MOST_METRICS))

    def _require_rules(self, wanted: Sequence[Json]) -> None:
        reason = "; ".join(rules.misses(wanted, self.readings))
        unreadable = {name.lower() for name in self.readings.unreadable}
        if any(rule["metric"].lower() in unreadable for rule in wanted):
            raise Failure("bad_metrics", reason, remedy=BAD_METRIC)
        if reason:
            raise Failure("expect_failed", reason)

    def _write_manifest(self, weights: List[str]) -> None:
        listed, left_out = {}, []
        for name, stamp in self._stamps.items():
            try:
                if self.plan.get("upload"):
                    name.encode()
                listed[name] = {"size": stamp.size, "sha256": self._sha256(name)}
            except (OSError, UnicodeEncodeError) as error:
                is_name = isinstance(error, UnicodeEncodeError)
                why = "the store takes only UTF-8 names" if is_name else "it cannot be read"
                if name in weights:
                    code = "upload_failed" if is_name else "missing_output"
                    reason = "{} cannot be kept: {}".format(name, why)
                    raise Failure(code, reason, remedy="Have the job write it anew.") from error
                left_out.append("{} ({})".format(name, why))
        if left_out:
            self.warnings.append("the model leaves out " + _some(left_out))
        path = self.evidence.launch.manifest
        manifest.write(path, self.plan, self.models, self.metrics, listed)
        self.manifest_sha256 = manifest.sha256(path)

    def _sha256(self, name: str) -> str:
        path = os.path.realpath(folder.path_of(self.plan["output_dir"], name))
        if path not in self._hashes:
            self._hashes[path] = manifest.sha256(path)
        return self._hashes[path]


def _has(readings: Readings, name: str) -> bool:
    return name.lower() in map(str.lower, [*readings.values, *readings.unreadable])


def _from_nan(name: str, attempt: Json) -> Failure:
    reason = "the job exited 0, but {} is from {}, whose loss was NaN or infinite"
    return Failure(NAN, reason.format(name, attempt["label"]), remedy=NAN_REMEDY)


def _stale(name: str, attempt: Json) -> Failure:
    how = "" if attempt["outcome"] == COPIED else ", which did not finish"
    reason = "the job exited 0, but wrote no new model: {} is from {}{}"
    return Failure("missing_output", reason.format(name, attempt["label"], how), remedy=NOTHING_NEW)


def _some(items: List[str], separator: str = ", ") -> str:
    more = " and {:,} more".format(len(items) - 5) if len(items) > 5 else ""
    return separator.join(items[:5]) + more
