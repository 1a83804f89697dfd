"""Tasks that show how a run's training went."""

import sys
from collections.abc import Sequence

from trainops.cli.task import (
    INTERRUPTED,
    print_result,
    task,
)
from trainops.errors import TrainopsError
from trainops.paths import shown


@task(port="The port, on 127.0.0.1. Default: the first free one from 6006 on.")
def tensorboard(run: str, env: str = "local", port: int = 0, json: bool = False) -> int:
    """Serve a run's summaries in TensorBoard, until Ctrl-C.

    Example: invoke tensorboard last --env lab
    """
    from trainops.cli.terminal import Terminal
    from trainops.config.environment import open_environment
    from trainops.operations.tensorboard.session import serve

    is_announced = False

    def announce(run_id: str, url: str) -> None:
        nonlocal is_announced
        is_announced = True
        text = f"TensorBoard for run {run_id} is at {url}\nCtrl-C ends it, and not the run."
        print_result(json, {"id": run_id, "url": url}, text)
        sys.stdout.flush()

    try:
        serve(open_environment(env), run, port, Terminal(), announce)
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
    sort="Mark the best run by this metric. Default: the first that the job's rules name.",
)
def report(
    run: str,
    compare: Sequence[str] = (),
    out: str | None = None,
    env: str = "local",
    json: bool = False,
    sort: str | None = None,
) -> None:
    """Write one self-contained HTML page about a run, or several.

    Example: invoke report last --compare baseline --out report.html
    """
    from trainops.cli.terminal import Terminal
    from trainops.config.environment import open_environment
    from trainops.operations.report.page import write_report

    path, ids = write_report(open_environment(env), [run, *compare], out, Terminal(), sort)
    print_result(json, {"path": str(path), "runs": ids}, f"Wrote {shown(path)}")
