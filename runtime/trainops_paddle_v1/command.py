"""What `paddle train` runs in a job."""

import contextlib
import json
import os
import shutil
import sys
from typing import List

from trainops_paddle_v1.errors import Mistake
from trainops_paddle_v1.flags import parse_flags


def save_folder(given: str, output: str) -> str:
    """Return where to save. A relative folder moves to the output, and leaves a link behind."""
    if os.path.isabs(given):
        return given
    parts = [part for part in os.path.normpath(given).split(os.sep) if part not in (".", "..")]
    moved = os.path.join(output, *parts)
    os.makedirs(moved, exist_ok=True)
    if parts:
        with contextlib.suppress(OSError):
            os.rmdir(given)
        with contextlib.suppress(OSError):
            os.symlink(moved, os.path.normpath(given))
    return moved


def main(words: List[str]) -> None:
    if words[:1] != ["train"]:
        problem = '"paddle {}" is not supported'.format(" ".join(words[:1]))
        raise Mistake(problem, "There is only paddle train.", ("", 0))
    flags, output = parse_flags(words[1:]), os.environ["TRAINOPS_OUTPUT_DIR"]
    results = os.path.join(output, "metrics.json")
    with contextlib.suppress(FileNotFoundError):
        os.unlink(results)
    flags = flags._replace(save_dir=save_folder(flags.save_dir, output))

    from trainops_paddle_v1.training import Trainer  # Paddle takes seconds to load.

    last, metrics = Trainer(flags).run()
    if not os.path.realpath(last).startswith(os.path.realpath(output) + os.sep):
        copy = os.path.join(output, os.path.basename(last))
        shutil.rmtree(copy, ignore_errors=True)
        shutil.copytree(last, copy)
    with open(results, "w") as file:
        json.dump(metrics, file, indent=2)


if __name__ == "__main__":
    try:
        main(sys.argv[1:])
    except Mistake as mistake:
        sys.exit(str(mistake))
