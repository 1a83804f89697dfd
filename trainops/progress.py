"""Stages: timed, announced parts of an operation."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from trainops.errors import Finding, InputError
from trainops.runs.logs import Lines
from trainops.runs.record import Record


@dataclass
class Stage:
    name: str
    detail: str = ""
    skipped: bool = False
    failed: bool = False
    started: float = field(default_factory=time.monotonic)
    seconds: float = 0

    def tell(self, detail: str) -> None:
        self.detail = detail

    def skip(self, why: str) -> None:
        self.skipped, self.detail = True, why


class Progress:
    """Hears how an operation is going. This one shows nothing; the terminal's subclass does."""

    def __init__(self) -> None:
        self.done: list[Stage] = []
        self.run: Record | None = None
        """The run that has been started or joined, and will go on if we are interrupted."""

    @contextmanager
    def stage(self, name: str, detail: str = "") -> Iterator[Stage]:
        stage = Stage(name, detail)
        self.began(stage)
        try:
            yield stage
        except BaseException:
            stage.failed = True
            raise
        finally:
            stage.seconds = time.monotonic() - stage.started
            self.done.append(stage)
            self.ended(stage)

    def began(self, stage: Stage) -> None: ...

    def ended(self, stage: Stage) -> None: ...

    def confirm(self, what: str) -> None:
        """Raise unless somebody agrees."""
        raise InputError.at("trainops", f"nobody can be asked. {what}", "Bootstrap first.")

    def note(self, text: str) -> None: ...

    def warn(self, finding: Finding) -> None: ...

    def log(self, lines: Lines) -> None: ...
