"""`invoke tensorboard`: find the run's event files, serve them, and keep them up to date."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from trainops import paths
from trainops.config.environment import Environment
from trainops.errors import Finding, TrainopsError
from trainops.images.bundle_source import BundleSource
from trainops.images.python_env import is_built, python_for
from trainops.operations.lookup import open_run
from trainops.operations.summaries import Summaries, copy_in, warning
from trainops.operations.tensorboard.pins import pins
from trainops.operations.tensorboard.server import TensorBoardProcess, check_port, serving
from trainops.progress import Progress
from trainops.runs.events import event_files
from trainops.runs.names import id_for_name

POLL_SECONDS = 3


def serve(
    environment: Environment,
    reference: str,
    port: int,
    progress: Progress,
    announce: Callable[[str, str], None],
) -> None:
    """Serve a run's curves until interrupted. `announce` gets the run's id and the URL."""
    check_port(port)
    with ExitStack() as stack:
        summaries = None
        try:
            runner, record = stack.enter_context(open_run(environment, reference))
            summaries = Summaries(runner, runner.observe(record), progress)
            logdir = summaries.folder
        except TrainopsError as error:
            if (copy := _only_copy(environment, reference)) is None:
                raise
            logdir = copy
            progress.warn(warning(error, "Using what was copied here earlier."))
        run_id = logdir.parent.name
        if not event_files(logdir):
            remedy = "Curves appear once the job writes summaries under $TRAINOPS_OUTPUT_DIR."
            progress.warn(Finding(run_id, "has no event files", remedy, "warning"))
        if not is_built(pins()):
            progress.note("Installing TensorBoard. This is done once.")
        python = python_for(pins(), BundleSource.of(environment))
        server = stack.enter_context(serving(python, logdir, run_id, port))
        announce(run_id, server.url)
        if summaries:
            _keep_fresh(summaries, server, progress)
        server.wait(None)


def _keep_fresh(summaries: Summaries, server: TensorBoardProcess, progress: Progress) -> None:
    is_cut_off = False
    while True:
        server.wait(POLL_SECONDS)
        try:
            summaries.refresh()
            is_cut_off = False
        except TrainopsError as error:
            if not is_cut_off:
                progress.warn(warning(error, "TensorBoard shows what it has. Trying again."))
            is_cut_off = True


def _only_copy(environment: Environment, reference: str) -> Path | None:
    """Find event files copied here earlier, without the record. `last` cannot be resolved."""
    if reference in ("", "last"):
        return None
    folders = list((paths.home() / environment.name).glob("runs/*"))
    named = [folder for folder in folders if folder.name == id_for_name(reference)]
    matches = named or [folder for folder in folders if folder.name.startswith(reference)]
    return copy_in(matches[0]) if len(matches) == 1 else None
