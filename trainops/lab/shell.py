"""Running the programs that the lab is made of."""

import shutil
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from filelock import FileLock

from trainops.errors import StageError
from trainops.images.mirrors import without_logins
from trainops.lab import layout

REMEDY = f"Run `invoke lab.up` again to finish the lab. Logs are in {layout.STATE}/logs."


def run(*command: object, stdin: str = "", env: Mapping[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        detail = without_logins(" ".join(done.stderr.strip().split("\n")[-3:]))
        raise StageError.at("lab", f"{Path(words[0]).name} failed: {detail}", REMEDY)
    return done.stdout


def succeeds(*command: object) -> bool:
    try:
        run(*command)
    except StageError:
        return False
    return True


def wait_until(is_ready: Callable[[], object], what: str, seconds: float = 90) -> None:
    deadline = time.monotonic() + seconds
    while not is_ready():
        if time.monotonic() > deadline:
            raise StageError.at("lab", f"gave up waiting for {what}", REMEDY)
        time.sleep(0.1)


def cached(name: str, build: Callable[[Path], object]) -> Path:
    """Return a cached file or folder, building it if needed. It appears only when complete."""
    path = layout.cache() / name
    if path.exists():
        return path
    draft = path.with_name(f"draft-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{draft}.lock"):
        if not path.exists():
            shutil.rmtree(draft, ignore_errors=True)
            draft.unlink(missing_ok=True)
            build(draft)
            draft.rename(path)
    return path
