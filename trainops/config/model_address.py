"""The address of a model as an input: `model://JOB`, `model://JOB/RUN` or `model://JOB?optional`."""

import re
from dataclasses import dataclass
from typing import Self

from trainops.config.schema import Mistake


@dataclass(frozen=True)
class ModelAddress:
    job: str
    run: str | None
    """None for the job's current model."""
    is_optional: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        pattern = r"(?i)model://(?!\.\.?(?:[/?]|$))([^/?\0]+)(?:/([^/?]+))?/?(\?optional)?"
        if (match := re.fullmatch(pattern, text)) is None:
            remedy = "Write model://JOB, model://JOB/RUN, or model://JOB?optional."
            raise Mistake(f'is not the address of a model ("{text}")', remedy)
        return cls(match[1], None if match[2] == "current" else match[2], bool(match[3]))

    def __str__(self) -> str:
        run = f"/{self.run}" if self.run else ""
        return f"model://{self.job}{run}{'?optional' if self.is_optional else ''}"
