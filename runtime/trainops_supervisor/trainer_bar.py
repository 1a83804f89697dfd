"""The step of a transformers Trainer, which it shows only in a progress bar with no title.

Evaluations have such bars too. The training's is drawn again after each line of metrics.
"""

import re
from typing import Optional, Tuple

_BAR_OR_METRICS = re.compile(
    rb"(?m)^(?: *\d+%\|[^|\n]*\| (?P<step>\d+)/(?P<total>\d+) \[[^\]\n]*\]"
    rb"|\{'(?:loss|train_runtime)': .*\n)"
)


class TrainerBar:
    def __init__(self) -> None:
        self._total: Optional[bytes] = None
        self._is_next = False

    def read(self, lines: bytes) -> Optional[Tuple[float, str]]:
        """Return the last step in more of the log, with its line."""
        found = None
        for match in _BAR_OR_METRICS.finditer(lines):
            total = match.group("total")
            if total and self._is_next:
                self._total = total
            self._is_next = total is None
            if total and total == self._total:
                found = float(match.group("step")), match.group().decode("utf-8", "replace")
        return found
