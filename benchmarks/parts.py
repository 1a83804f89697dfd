"""Split and join against plain loops, their memory, and 1 GiB across an 80 MB cap.

Needs 22 GiB in the temporary folder.
"""

import filecmp
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.figure import MIB, ROOT, Figure, random_file, sized
from benchmarks.timing import INVOKE, cost, run, seconds

CAP = 80_000_000
SIZE = sized(1024, 96) * MIB
ROUNDS = sized(5, 1)
BY_HAND = (sys.executable, ROOT / "benchmarks" / "parts_by_hand.py")


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(prefix="trainops-parts-") as name:
        folder = Path(name)
        model, parts, out = folder / "model.bin", folder / "parts", folder / "out"
        random_file(model, SIZE)
        run(*_split(model, parts))
        times = _medians(_split(model, out), (*BY_HAND, "split", model, out, CAP), out)
        yield Figure("split 1 GiB against a plain loop", *times, "s", "1x or less")
        times = _medians(_join(parts, out), (*BY_HAND, "join", parts, out), out)
        yield Figure("join 1 GiB against a plain loop", *times, "s", "1x or less")
        largest = _cross(model, parts, folder / "far")
        yield Figure("largest upload against the cap", largest / 1e6, CAP / 1e6, "MB", "1x or less")
        _remove(parts)
        small, large = _peaks(1, model, parts), _peaks(10, model, parts)
        for task, one, ten in zip(("split", "join"), small, large, strict=True):
            yield Figure(
                f"{task}'s memory at 10 GiB against 1 GiB", ten, one, "MiB", "flat, under 80"
            )


def _split(model: Path, out: Path) -> Sequence[object]:
    return (INVOKE, "artifact.split", model, "--size", "80MB", "--out", out)


def _join(parts: Path, out: Path) -> Sequence[object]:
    return (INVOKE, "artifact.join", parts, "--out", out)


def _medians(ours: Sequence[object], baseline: Sequence[object], out: Path) -> tuple[float, float]:
    """In turn, with the clearing up left out of the time."""

    def timed(command: Sequence[object]) -> float:
        taken = seconds(lambda: run(*command))
        _remove(out)
        return taken

    pairs = [(timed(ours), timed(baseline)) for _ in range(ROUNDS + 1)][1:]
    return statistics.median(p[0] for p in pairs), statistics.median(p[1] for p in pairs)


def _cross(model: Path, parts: Path, far: Path) -> int:
    """Send only the parts and the script, and join there. Returns the largest file's size."""
    far.mkdir()
    sent = [
        Path(shutil.copy(path, far)) for path in (*parts.glob("part*"), parts / "join_parts.py")
    ]
    largest = max(path.stat().st_size for path in sent)
    run(sys.executable, "-I", "-S", "join_parts.py", cwd=far)
    if largest > CAP or not filecmp.cmp(model, far / model.name, shallow=False):
        sys.exit(f"{model} did not cross the cap bit for bit")
    _remove(far)
    return largest


def _peaks(times: int, model: Path, parts: Path) -> list[float]:
    """MiB for split and for join. Beyond its first GiB the file is a hole, to spare the disk."""
    os.truncate(model, times * SIZE)
    out = model.with_name("out")
    commands = (_split(model, parts), _join(parts, out))
    peaks = [cost(*command).peak for command in commands]
    _remove(parts)
    _remove(out)
    return peaks


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink()
