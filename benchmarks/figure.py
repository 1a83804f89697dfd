"""What every benchmark shares."""

import os
import random
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from trainops.config.job import load_job
from trainops.images.lock import this_platform
from trainops.images.python_env import lock_for, python_for

ROOT = Path(__file__).resolve().parent.parent
MIB = 1 << 20
IS_TINY = bool(os.environ.get("BENCH_TINY"))
"""Only prove that a benchmark runs: one round, at a size whose figures mean nothing."""

T = TypeVar("T")


@dataclass(frozen=True)
class Figure:
    name: str
    ours: float
    baseline: float
    unit: str
    target: str
    """In words, such as "2x or more"."""


def sized(usual: T, tiny: T) -> T:
    return tiny if IS_TINY else usual


def random_file(path: Path, size: int) -> None:
    source = random.Random(1)
    with path.open("wb") as file:
        file.writelines(source.randbytes(MIB) for _ in range(size // MIB))


def example_python() -> Path:
    """The interpreter that the EasyRec example trains with."""
    lock = lock_for(load_job(ROOT / "jobs" / "easyrec"), this_platform())
    return python_for(lock.platforms[this_platform()])
