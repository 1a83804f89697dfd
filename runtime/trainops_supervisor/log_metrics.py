"""Read metrics from log lines: by the plan's patterns, and the step and the loss of any job."""

import contextlib
import re
from typing import AbstractSet, AnyStr, Dict, Iterable, List, Optional, Sequence, Set, Tuple

from trainops_supervisor import masking, metrics
from trainops_supervisor.folder import Json
from trainops_supervisor.metrics import Readings
from trainops_supervisor.progress_line import NAMES, progress
from trainops_supervisor.trainer_bar import TrainerBar

LONGEST_LINE = 64 * 1024
LONGEST_QUOTE = 300
MOST_METRICS = 1000
TERMINAL_CODES = r"\x1b\[[0-9;?]*[A-Za-z]|\x08+"
# Paddle prints a tensor's value on a line of its own.
_NOISE = re.compile(TERMINAL_CODES.encode() + rb"|(?<=stop_gradient=False,)\n|(?<=ient=True,)\n")


def marked_lines(text: AnyStr, markers: Iterable[AnyStr], newline: AnyStr) -> List[Tuple[int, int]]:
    """Where each line that holds a marker starts and ends. The rest are passed over in bulk."""
    ends = {}
    for marker in markers:
        found = text.find(marker)
        while found >= 0:
            end = text.find(newline, found) % (len(text) + 1)  # The last line may have none.
            ends[text.rfind(newline, 0, found) + 1] = end
            found = text.find(marker, end + 1)
    return sorted(ends.items())


class Patterns:
    """A plan's `metric_patterns`. Only a line that holds one of `markers` can match."""

    def __init__(self, patterns: Sequence[Json]) -> None:
        self._has_progress = any(each.get("is_progress") for each in patterns)
        own = (each for each in patterns if not each.get("is_progress"))
        self._own = [(each["marker"], re.compile(each["pairs"])) for each in own]
        self.markers = [marker for marker, _ in self._own]
        self.markers += ["oss", "OSS", "tep", "TEP"] if self._has_progress else []

    def read(
        self, line: str, known: AbstractSet[str] = frozenset()
    ) -> Tuple[str, Dict[str, float]]:
        """Return the kind and the numbers of a line that has no terminal codes.

        Training and evaluation both report a loss. A marker that is a phrase tells them apart.
        A step or a loss whose name is `known`, in lower case, may be left out.
        """
        kind, values = "", {}
        for marker, pairs in self._own:
            for match in pairs.finditer(line) if marker in line else ():
                with contextlib.suppress(ValueError):
                    values[match.group("name")] = metrics.parse(match.group("value"))
                    kind = kind or (marker.strip(" :=-") if " " in marker.strip(" :=-") else "")
        if self._has_progress and not known >= set(NAMES.findall(line.lower())):
            values.update(progress(line))
        return kind, values


class LogMetrics:
    """The latest metrics in one attempt's output. It reads the output before that is masked."""

    def __init__(self, plan: Json, hidden: Sequence[str]) -> None:
        self.readings = Readings()
        self._plan, self._hidden = plan, hidden
        self._later_ranks: List[LogMetrics] = []
        self._bar = TrainerBar() if plan.get("reads_trainer_bar") else None
        self._patterns = Patterns(plan["metric_patterns"])
        self._markers = [marker.encode() for marker in self._patterns.markers]
        self._sources = {s["name"]: s["log"] for s in plan.get("metric_sources", ()) if s["log"]}
        self._lines: Dict[str, str] = {}
        self._pending = b""

    def for_next_rank(self) -> "LogMetrics":
        """Return the metrics of another rank in the replica. An earlier rank's win over them."""
        self._later_ranks.append(LogMetrics(self._plan, self._hidden))
        return self._later_ranks[-1]

    def feed(self, data: bytes) -> None:
        data = (self._pending + data).replace(b"\r", b"\n")
        if b"\x1b" in data or b"\b" in data or b"stop_gradient" in data:
            data = _NOISE.sub(b"", data)
        cut = data.rfind(b"\n") + 1
        data, self._pending = data[:cut], data[cut:][-LONGEST_LINE:]
        latest = self._latest(data)
        bar = self._bar and self._bar.read(data + self._pending)
        if bar:
            latest["step"] = ("step", *bar)
        for name in self._sources:
            latest.pop(name.lower(), None)
        for name, value, line in latest.values():
            self._keep(masking.hide(name, self._hidden), value, line)
        if self._sources and data:
            self._read_sources(data.decode("utf-8", "replace").split("\n"))

    def as_json(self) -> Json:
        """Return the readings for a report, with the lines that a watchdog may have to quote."""
        readings, lines = Readings(), {}
        for rank in reversed([self, *self._later_ranks]):
            readings.update(rank.readings)
            lines.update(rank._lines)
        quotes = {name: self._quote(line) for name, line in lines.items()}
        return {"metrics": readings.values, "unreadable": readings.unreadable, "quotes": quotes}

    def _latest(self, data: bytes) -> Dict[str, Tuple[str, float, str]]:
        """Return each metric's last name, value and line. Going backwards saves parsing most."""
        found: List[Tuple[str, float, str]] = []
        known: Set[str] = set()
        for start, end in reversed(marked_lines(data, self._markers, b"\n")):
            line = data[start:end].decode("utf-8", "replace")
            for name, value in reversed(list(self._patterns.read(line, known)[1].items())):
                if name.lower() not in known:
                    known.add(name.lower())
                    found.append((name, value, line))
        return {each[0].lower(): each for each in reversed(found)}

    def _keep(self, name: str, value: float, line: str) -> None:
        if name in self.readings.values or len(self.readings.values) < MOST_METRICS:
            self.readings.update(Readings({name: metrics.finite(value)}))
        if metrics.is_loss(name) or name.lower() in metrics.STEP_NAMES:
            self._lines[name.lower()] = line

    def _read_sources(self, lines: List[str]) -> None:
        for name, pattern in self._sources.items():
            text = None
            try:
                line, text = _last_capture(pattern, lines)
                if text is not None:
                    self._keep(name, metrics.parse(text), line)
            except ValueError:
                problem = 'is "{}" in the log'.format(self._quote(str(text)))
                self.readings.update(Readings({}, {name: problem}))
            except re.error as error:  # The job's Python may be older than the one that checked it.
                self.readings.update(Readings({}, {name: "has a bad pattern: {}".format(error)}))

    def _quote(self, line: str) -> str:
        line = masking.hide(line.strip(), self._hidden)
        return line if len(line) <= LONGEST_QUOTE else "..." + line[-LONGEST_QUOTE:]


def _last_capture(pattern: str, lines: List[str]) -> Tuple[str, Optional[str]]:
    compiled = re.compile(pattern)
    for line in reversed(lines):
        matches = list(compiled.finditer(line))
        if matches:
            return line, matches[-1].group(compiled.groupindex.get("value", 1))
    return "", None


def merged(reports: Iterable[Json], attempt: int) -> Readings:
    """Merge what the replicas logged in one attempt. Where they differ, the earlier one wins."""
    readings = Readings()
    for report in reversed([report for report in reports if report["attempt"] == attempt]):
        readings.update(Readings(report["metrics"], report.get("unreadable")))
    return readings
