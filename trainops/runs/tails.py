"""The ends of a remote run's logs, in a scratch folder.

They are kept apart from the run's folder here, where a log is always a copy from its first byte.
"""

import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from trainops_supervisor.log_tail import start_of_last


@dataclass
class Tails:
    folder: Path
    lines_of: Callable[[str], int]
    """How many last lines are wanted of a source, such as worker-0."""
    starts: dict[str, int] = field(default_factory=dict)
    """By a file's name, where in the whole log it begins."""
    is_placed: bool = False
    """Once true, no start moves: whatever is logged from then on is wanted."""

    def take_from(self, logs: Path) -> None:
        """Begin with what was copied earlier, since the other side may no longer have it."""
        for path in logs.glob("*.log"):
            with path.open("rb") as whole, (self.folder / path.name).open("wb") as tail:
                start = start_of_last(str(path), self.lines_of(path.stem))
                self.starts[path.name] = whole.seek(start)
                shutil.copyfileobj(whole, tail)

    def place(self, starts: Mapping[str, int]) -> None:
        """Begin these logs anew, at the offsets that the other side has found."""
        for path in self.folder.iterdir():
            if path.name in starts:
                path.unlink()
        self.starts |= starts
        self.is_placed = True
