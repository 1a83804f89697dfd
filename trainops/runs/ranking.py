"""Order runs by a metric, and find the settings in which they differ."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from trainops.errors import InputError, did_you_mean, listing
from trainops.runs import settings
from trainops.runs.record import Record
from trainops_supervisor.metrics import spelling

LOWER_IS_BETTER = re.compile(
    r"(?i)loss|cost|error|perplexity|latency|distance|entropy"
    r"|(?<![a-z])(?:err|r?mse|rmsle|mae|mape|nll|ppl|wer|cer|eer|fid|time|seconds)(?![a-z])"
)
USUAL_METRICS = (
    "auc",
    "accuracy",
    "eval_accuracy",
    "val_accuracy",
    "eval_loss",
    "val_loss",
    "loss",
)


@dataclass(frozen=True)
class Ranking:
    metric: str
    lowest_first: bool

    @classmethod
    def of(cls, text: str, records: Sequence[Record]) -> Self:
        """Read `auc`, `auc:max` or `auc:min`. The runs' rules, or else the name, give the order."""
        metric, _, order = text.rpartition(":")
        if order not in ("min", "max"):
            metric, order = text, ""
        names = sorted({name for record in records for name in record.metrics})
        if names and spelling(metric, names) not in names:
            remedy = f"{did_you_mean(metric, names)}They report {listing(names[:20])}."
            raise InputError.at("--sort", f'no run reports "{metric}"', remedy)
        for rule in _rules(records):
            if not order and rule["metric"].lower() == metric.lower():
                order = {"<": "min", ">": "max"}.get(rule["operator"][0], "")
        return cls(metric, order == "min" if order else bool(LOWER_IS_BETTER.search(metric)))

    @classmethod
    def usual(cls, records: Sequence[Record]) -> Self | None:
        """Rank by the first metric that the runs' rules name, or else by a usual one."""
        reported = {name.lower() for record in records for name in record.metrics}
        named = (*(rule["metric"] for rule in _rules(records)), *USUAL_METRICS)
        return next((cls.of(name, records) for name in named if name.lower() in reported), None)

    def value(self, record: Record) -> float | None:
        return record.metrics.get(spelling(self.metric, record.metrics))

    def sort(self, records: Sequence[Record]) -> list[Record]:
        """Put the best first. Runs with no model follow those that have one."""

        def key(record: Record) -> tuple[bool, bool, float]:
            value, sign = self.value(record), 1 if self.lowest_first else -1
            return value is None, record.state != "succeeded", sign * (value or 0)

        return sorted(records, key=key)

    def best(self, records: Sequence[Record]) -> Record | None:
        models = (r for r in self.sort(records) if r.state == "succeeded")
        return next((record for record in models if self.value(record) is not None), None)


def differences(records: Sequence[Record]) -> list[dict[str, str | None]]:
    """Return, for each run, its value of every setting that is not the same in all."""
    columns = [
        (record.settings or settings.without_secrets(settings.of_request(record.request)))
        | {f"inputs.{name}": run or "(none)" for name, run in record.parents.items()}
        | {f"revisions.{name}": commit[:12] for name, commit in record.revisions.items()}
        for record in records
    ]
    # An older record holds only its overrides, so it says nothing of a key that it lacks.
    known = [column for column, record in zip(columns, records, strict=True) if record.settings]
    keys = [
        key
        for key in dict.fromkeys(key for column in columns for key in column)
        if len({c.get(key) for c in columns if key in c or c in known or not known}) > 1
    ]
    return [{key: column.get(key) for key in keys} for column in columns]


def _rules(records: Sequence[Record]) -> list[dict[str, str]]:
    kinds = ("promote", "expect")
    return [rule for kind in kinds for record in records for rule in record.rules.get(kind, ())]
