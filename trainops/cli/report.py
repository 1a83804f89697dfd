"""Tasks that show how a run's training went."""

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING

from trainops.cli.task import INTERRUPTED, print_json, task
from trainops.errors import TrainopsError

if TYPE_CHECKING:
    from trainops.progress import Progress


def _notes() -> "Progress":
    from trainops.cli.terminal import Terminal

    return Terminal()


@task(port="The port, on 127.0.0.1. Default: the first free one from 6006 on.")
def tensorboard(run: str, env: str = "local", port: int = 0, json: bool = False) -> int:
    """Serve a run's summaries in TensorBoard, until Ctrl-C.

    Example: invoke tensorboard last --env lab
    """
    from trainops.config.environment import open_environment
    from trainops.operations.tensorboard.session import serve

    is_announced = False

    def announce(run_id: str, url: str) -> None:
        nonlocal is_announced
        is_announced = True
        if json:
            print_json({"id": run_id, "url": url})
        else:
            print(f"TensorBoard for run {run_id} is at {url}\nCtrl-C ends it, and not the run.")
        sys.stdout.flush()

    try:
        serve(open_environment(env), run, port, _notes(), announce)
    except KeyboardInterrupt:
        return INTERRUPTED
    except TrainopsError as error:
        if not is_announced:
            raise
        print(error, file=sys.stderr)  # Standard output has had its one document.
    return 1


@task(
    compare="Another run of the environment, to show beside it. May be repeated.",
    out="The file to write. Default: report.html in the run's folder on this machine.",
)
def report(
    run: str,
    compare: Sequence[str] = (),
    out: str | None = None,
    env: str = "local",
    json: bool = False,
) -> None:
    """Write one self-contained HTML page about a run, or several.

    Example: invoke report last --compare baseline --out report.html
    """
    from trainops.config.environment import open_environment
    from trainops.operations.report.page import write_report
    from trainops.paths import shown

    path, ids = write_report(open_environment(env), [run, *compare], out, _notes())
    if json:
        print_json({"path": str(path), "runs": ids})
    else:
        print(f"Wrote {shown(path)}")
