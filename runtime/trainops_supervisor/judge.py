"""Check that a run made a model: its outputs exist, and its metrics meet `expect`."""

import glob
import json
import operator
import os
from typing import Iterable, List, Optional, Sequence

from trainops_supervisor.folder import Json
from trainops_supervisor.output import Metrics, number

COMPARE = {
    ">=": operator.ge,
    "<=": operator.le,
    ">": operator.gt,
    "<": operator.lt,
    "==": operator.eq,
    "!=": operator.ne,
}


class Failure(Exception):
    """Why a run, or one attempt at it, did not succeed."""

    def __init__(
        self, code: str, reason: str, source: Optional[str] = None, last_lines: Sequence[str] = ()
    ) -> None:
        super().__init__(reason)
        self.code = code
        self.reason = reason
        self.source = source
        self.last_lines = list(last_lines)

    def as_json(self) -> Json:
        return {
            "code": self.code,
            "reason": self.reason,
            "source": self.source,
            "last_lines": self.last_lines,
        }


def logged_metrics(reports: Iterable[Json]) -> Metrics:
    """Merge the replicas' metrics. Where they differ, the earlier replica wins."""
    metrics: Metrics = {}
    for report in reversed(list(reports)):
        metrics.update(report["metrics"])
    return metrics


def written_metrics(output_dir: str) -> Metrics:
    try:
        with open(os.path.join(output_dir, "metrics.json"), "rb") as file:
            content = json.loads(file.read())
    except FileNotFoundError:
        return {}
    except (OSError, ValueError) as error:
        raise Failure("bad_metrics", "metrics.json cannot be read: {}".format(error)) from error
    if not isinstance(content, dict):
        raise Failure("bad_metrics", 'metrics.json is not an object such as {"auc": 0.93}')
    return {name: number(value) for name, value in content.items() if type(value) in (int, float)}


def require_outputs(output_dir: str, outputs: Sequence[Sequence[str]]) -> List[str]:
    """Return the newest match of each output, or raise a Failure for those that are missing."""
    found = [_newest(output_dir, patterns) for patterns in outputs]
    missing = [" or ".join(outputs[index]) for index, path in enumerate(found) if not path]
    if missing:
        reason = "exited 0, but its output folder has no {}".format(", and no ".join(missing))
        raise Failure("missing_output", "the job " + reason)
    return found


def require_metrics(metrics: Metrics, rules: Sequence[Json]) -> None:
    misses = []
    for rule in rules:
        name = rule["metric"]
        value = metrics.get(name)
        if name not in metrics:
            found = "it was never reported (reported: {})".format(", ".join(metrics) or "nothing")
        elif value is None:
            found = "it is not a finite number"
        elif COMPARE[rule["operator"]](value, rule["value"]):
            continue
        else:
            found = "it is {}".format(value)
        misses.append(
            "expected {} {} {:g}, but {}".format(name, rule["operator"], rule["value"], found)
        )
    if misses:
        raise Failure("expect_failed", "; ".join(misses))


def _newest(output_dir: str, patterns: Sequence[str]) -> str:
    for pattern in patterns:
        matches = glob.iglob(os.path.join(glob.escape(output_dir), pattern), recursive=True)
        newest = max(filter(_has_content, matches), key=os.path.getmtime, default=None)
        if newest:
            return os.path.relpath(newest, output_dir)
    return ""


def _has_content(path: str) -> bool:
    below = (os.path.join(root, name) for root, _, names in os.walk(path) for name in names)
    files = below if os.path.isdir(path) else [path]
    return any(os.path.isfile(file) and os.path.getsize(file) > 0 for file in files)
