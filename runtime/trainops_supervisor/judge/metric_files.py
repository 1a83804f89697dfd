"""Metrics in the output folder: the framework's files, metrics.json, and what `metrics` names."""

import contextlib
import csv
import json
import os
from typing import Any, Dict, Iterator, List, Sequence, Tuple

from trainops_supervisor import events, folder, metrics
from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json
from trainops_supervisor.judge import files
from trainops_supervisor.metrics import Readings

DEFAULT = "metrics.json"
LARGEST = 64 << 20
LONGEST_NAME = 200


def read(plan: Json, names: Sequence[str]) -> Readings:
    """Read the metrics in these files, which are one attempt's. Raises Failure."""
    output_dir, sources = plan["output_dir"], plan.get("metric_sources", ())
    readings, named = Readings(), {source["name"].lower() for source in sources}
    if DEFAULT in names:
        content = _load(output_dir, DEFAULT)
        if not isinstance(content, dict):
            raise Failure("bad_metrics", 'metrics.json is not an object such as {"auc": 0.93}')
        for name, value in _flat(content):
            if name.lower() not in named:
                _add(readings, name[:LONGEST_NAME], value, DEFAULT)
    summaries = _summaries(output_dir, names) if any(s["summary"] for s in sources) else {}
    for source in sources:
        if source["file"] in names:
            _add_key(readings, source, output_dir)
        elif source["summary"] and summaries:
            _add_summary(readings, source, summaries)
    found = Readings(
        {n: v for n, v in _of_framework(plan, names).items() if n.lower() not in named}
    )
    found.update(readings)
    return found


def _of_framework(plan: Json, names: Sequence[str]) -> metrics.Metrics:
    """The last value of each name, in the newest file. What is no number is passed over."""
    found = [name for each in plan.get("metric_files", ()) for name in files.matches(each, names)]
    paths = {name: folder.path_of(plan["output_dir"], name) for name in found}
    readings = Readings()
    with contextlib.suppress(Failure, OSError, ValueError, AttributeError, csv.Error):
        for name in sorted(paths, key=lambda name: os.path.getmtime(paths[name])):
            if name.endswith(".csv"):
                with open(paths[name], encoding="utf-8", newline="") as file:
                    last = {k: v for row in csv.DictReader(file) for k, v in row.items() if k and v}
            else:
                last = _load(plan["output_dir"], name)
            own = Readings()
            for key, value in last.items():
                _add(own, key[:LONGEST_NAME], value, name)
            readings.update(Readings(own.values))
    return readings.values


def _load(output_dir: str, name: str) -> Any:
    try:
        with open(folder.path_of(output_dir, name), "rb") as file:
            if os.fstat(file.fileno()).st_size > LARGEST:
                raise ValueError("it is over {} MiB".format(LARGEST >> 20))
            return json.loads(file.read())
    except (OSError, ValueError, RecursionError) as error:
        raise Failure("bad_metrics", "{} cannot be read: {}".format(name, error)) from error


def _flat(content: Json) -> Iterator[Tuple[str, Any]]:
    """Yield the values of nested objects, under names such as `by_task.ctr`."""
    waiting = [("", content)]
    for prefix, mapping in waiting:
        for key, value in mapping.items():
            if isinstance(value, dict) and value and len(prefix) < LONGEST_NAME:
                waiting.append((prefix + key + ".", value))
            else:
                yield prefix + key, value


def _add(readings: Readings, name: str, value: Any, where: str) -> None:
    try:
        number = value if type(value) in (int, float) else metrics.parse(value)
        readings.values.setdefault(name, metrics.finite(number))
    except (ValueError, TypeError):
        kinds: Dict[type, str] = {list: "a list", dict: "an object"}
        shown = kinds.get(type(value)) or json.dumps(value, ensure_ascii=False)
        shown = shown if len(shown) < 80 else "a long text"
        readings.unreadable[name] = "is {} in {}".format(shown, where)


def _add_key(readings: Readings, source: Json, output_dir: str) -> None:
    name, file, key = source["name"], source["file"], source["key"] or source["name"]
    try:
        content = _load(output_dir, file)
    except Failure as failure:
        readings.unreadable[name] = "is unknown, as " + failure.reason
        return
    try:
        _add(readings, name, _at(content, key), file)
    except (LookupError, ValueError, TypeError):
        keys = [each for each, _ in _flat(content)][:20] if isinstance(content, dict) else []
        text = "is not in {} as {} (it has: {})"
        readings.unreadable[name] = text.format(file, key, ", ".join(keys) or "no keys")


def _at(content: Any, key: str) -> Any:
    """Follow a key such as `eval.f1` or `log_history.-1.loss`. A name may hold dots itself."""
    if isinstance(content, list):
        index, _, rest = key.partition(".")
        return _at(content[int(index)], rest) if rest else content[int(index)]
    if key in content:
        return content[key]
    for name in (name for name in content if key.startswith(name + ".")):
        return _at(content[name], key[len(name) + 1 :])
    raise KeyError(key)


def _summaries(output_dir: str, names: Sequence[str]) -> Dict[str, float]:
    """Return the last value of each scalar, under its folder and tag, as in `eval/auc`."""
    paths = {folder.path_of(output_dir, n): n for n in names if "tfevents" in os.path.basename(n)}
    last = {}
    for path in sorted(paths, key=lambda path: (events.begun(path), path)):
        for scalar in events.scalars(path):
            last[os.path.join(os.path.dirname(paths[path]), scalar.tag.lstrip("/"))] = scalar.value
    return last


def _add_summary(readings: Readings, source: Json, summaries: Dict[str, float]) -> None:
    name, tag = source["name"], source["summary"]
    found: List[str] = [tag] if tag in summaries else []
    found = found or [each for each in summaries if each.endswith("/" + tag)]
    if len(found) == 1:
        # Summaries are 32-bit floats, in which 0.9 is 0.89999998.
        readings.values[name] = metrics.finite(float("{:.7g}".format(summaries[found[0]])))
    else:
        text = "fits several summaries ({})" if found else "is not among the summaries ({})"
        readings.unreadable[name] = text.format(", ".join(sorted(found or summaries)[:20]))
