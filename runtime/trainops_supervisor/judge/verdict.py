"""Judge an attempt that exited 0: its outputs, whose they are, and its metrics."""

from typing import Dict, List, Optional, Sequence, Set

from trainops_supervisor import manifest, masking, rules
from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json
from trainops_supervisor.judge import links, metric_files
from trainops_supervisor.judge.evidence import COPIED, DONE, NAN, Evidence
from trainops_supervisor.judge.outputs import WEIGHTS, Finder, NoOutput, Output, left_behind
from trainops_supervisor.judge.ownership import Ownership, some
from trainops_supervisor.log_metrics import MOST_METRICS
from trainops_supervisor.metrics import Readings, nan_loss, spelling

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

    def run(self) -> None:
        evidence, output_dir = self.evidence, self.plan["output_dir"]
        stray = links.settle(self.plan, evidence.launch.run_dir, evidence.began)
        output = Ownership(evidence, self._metric_files)
        written = [name for name, origin in output.origins.items() if origin == evidence.present]
        own = self.readings = self._without_sources(self.readings)
        own.update(metric_files.read(self.plan, written))
        if self.plan.get("stop_on_nan") and nan_loss(own.values):
            raise Failure(NAN, "its final {} is NaN or infinite".format(nan_loss(own.values)))

        finder = Finder(output_dir, output.stamps, output.origins.__getitem__, self._metric_files)
        outputs = self._require_outputs(finder, stray)
        weights = sorted({name for output in outputs for name in output.weights})
        if not outputs:  # Whatever it has saved is its model.
            weights = [n for n, s in output.stamps.items() if s.size and WEIGHTS.search(n)]
            finder.require_whole(sorted(set(weights).intersection(written)))
        try:
            makers = output.require(weights, own.values)
        except Failure as failure:
            if failure.code != NAN:  # What this attempt itself has missed says more.
                self._require_rules([r for r in self.plan["expect"] if _has(own, r["metric"])])
            raise
        self.warnings += output.warnings
        self._add_earlier_metrics(makers, output.origins)
        self.models = [output.match for output in outputs]
        self._require_rules(self.plan["expect"])

        if stray:
            text = "these links lead to nothing in the output, so the model leaves them out: "
            self.warnings.append(text + some(list(stray)))
        problems = [" ".join(pair) for pair in self.readings.unreadable.items()]
        problems += [
            n + " is NaN or infinite" for n, v in self.readings.values.items() if v is None
        ]
        if problems:
            self.warnings.append("these metrics have no number: " + some(problems, "; "))
        self._write_manifest(output, weights)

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

    def _require_outputs(self, finder: Finder, stray: Dict[str, str]) -> List[Output]:
        """A model in the working folder is pointed out even if the output has a checkpoint."""
        wanted, work_dir = self.plan["outputs"], self.plan["work_dir"]
        left = left_behind(work_dir, wanted, self.evidence.began)
        text = "the job's working folder has {}, but is not kept as output".format(some(left))
        tops = sorted({"".join(name.partition("/")[:2]) for name in left})
        remedy = "Add {} to `saves_to` in job.yml.".format(some(tops))
        has_remedy = bool(self.plan.get("saves_to"))  # Only pytorch has that key.
        try:
            outputs = finder.require(wanted, stray, work_dir)
        except NoOutput as failure:
            if not left:
                raise
            reason = "{} ({})".format(failure, text)
            raise Failure(failure.code, reason, remedy=remedy if has_remedy else None) from None
        if left:
            self.warnings.append(text + (". " + remedy if has_remedy else ""))
        return outputs

    def _without_sources(self, logged: Readings) -> Readings:
        """Leave out the logged metrics that the job says are in a file or a summary."""
        elsewhere = {source["name"].lower() for source in self._sources}
        values = {n: v for n, v in logged.values.items() if n.lower() not in elsewhere}
        return Readings(values, logged.unreadable)

    def _add_earlier_metrics(self, makers: Set[int], origins: Dict[str, int]) -> None:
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
            self.warnings.append("these metrics are an earlier attempt's: " + some(borrowed))
        readings.update(own)
        self.readings = readings

        for name in sorted(self._metric_files.intersection(origins)):
            if origins[name] not in (present, *used):
                label = attempts[origins[name]]["label"]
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

    def _write_manifest(self, output: Ownership, weights: List[str]) -> None:
        listed, left_out = {}, []
        for name, stamp in output.stamps.items():
            try:
                if self.plan.get("upload"):
                    name.encode()
                listed[name] = {"size": stamp.size, "sha256": output.sha256(name)}
            except (OSError, UnicodeEncodeError) as error:
                is_name = isinstance(error, UnicodeEncodeError)
                why = "the store takes only UTF-8 names" if is_name else "it cannot be read"
                if name in weights:
                    code = "upload_failed" if is_name else "missing_output"
                    reason = "{} cannot be kept: {}".format(name, why)
                    raise Failure(code, reason, remedy="Have the job write it anew.") from error
                left_out.append("{} ({})".format(name, why))
        if left_out:
            self.warnings.append("the model leaves out " + some(left_out))
        path = self.evidence.launch.manifest
        manifest.write(path, self.plan, self.models, self.metrics, listed)
        self.manifest_sha256 = manifest.sha256(path)


def _has(readings: Readings, name: str) -> bool:
    return name.lower() in map(str.lower, [*readings.values, *readings.unreadable])
