"""The one wrapper around every task: exit status, interruption, `--dry` and `--debug`."""

import atexit
import errno
import functools
import gc
import inspect
import json
import os
import re
import signal
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from invoke.context import Context
from invoke.parser.argument import Argument
from invoke.tasks import Task

from trainops.cli.printable import printable
from trainops.errors import Finding, InputError, StageError, TrainopsError
from trainops.installation import worded

if TYPE_CHECKING:
    from trainops.target import Target

INTERRUPTED = 130

HELP = {
    "env": "An environment: a name under inventory/, or a path. Default: local.",
    "job": "A job: a name under jobs/, or a path. Default: the environment's trainops_job.",
    "set": "KEY=VALUE. Overrides a key of job.yml or a trainops_ setting. May be repeated.",
    "param": "KEY=VALUE. Fills in ${KEY} in args, env and inputs. May be repeated.",
    "run": "A run's id, name or unique prefix, or `last`.",
    "name": "Name the run. Asking for that name again returns the same run.",
    "json": "Print one JSON document on standard output.",
    "detach": "Start the run and return at once.",
    "wait": "If other runs hold the room, wait for it.",
    "quiet": "Print stages and progress, without the job's log. A failure shows its last lines.",
    "dry_run": "Check, and show what would be done. Change nothing.",
    "yes": "Do not ask before changing hosts.",
}


def task(
    *, changes: bool = False, **helps: str
) -> Callable[[Callable[..., int | None]], Task[Callable[..., None]]]:
    """Make a task of a function that returns its exit status, or None for 0.

    `changes` says that it is not read-only. A parameter that defaults to () may be repeated.
    One named `target` stands for the flags of `_target`, and gets the job that they name.
    """

    def decorate(function: Callable[..., int | None]) -> Task[Callable[..., None]]:
        declared = inspect.signature(function).parameters
        of_target = inspect.signature(_target).parameters
        flags: dict[str, inspect.Parameter] = {}
        for name, parameter in declared.items():
            flags |= of_target if name == "target" else {name: parameter}
        repeated = [name for name, flag in flags.items() if flag.default == ()]

        @functools.wraps(function)
        def body(context: Context, /, *args: Any, **kwargs: Any) -> None:
            given = inspect.Signature([*flags.values()]).bind(*args, **kwargs).arguments

            def call() -> int | None:
                if context.config.run.dry and changes:
                    _make_dry(function.__name__, "dry_run" in flags, given)
                if "target" in declared:
                    given["target"] = _target(**{k: v for k, v in given.items() if k in of_target})
                return function(**{k: v for k, v in given.items() if k in declared})

            if status := _guarded(call, as_json=given.get("json", False)):
                sys.exit(status)

        first = inspect.Parameter("context", inspect.Parameter.POSITIONAL_ONLY)
        rest = [p.replace(default=None) if p.name in repeated else p for p in flags.values()]
        body.__signature__ = inspect.Signature([first, *rest])  # type: ignore[attr-defined]
        body.__doc__ = worded(function.__doc__ or "")
        texts = {name: worded((HELP | helps)[name]) for name in flags}
        # Without short flags of its own, a task cannot shadow Invoke's -d or -R.
        return TrainopsTask(body, help=texts, iterable=repeated, auto_shortflags=False)

    return decorate


def _target(
    env: str = "local", job: str | None = None, set: Sequence[str] = (), param: Sequence[str] = ()
) -> "Target":
    from trainops.operations.target import open_target

    return open_target(env, job, set, param)


class TrainopsTask(Task[Callable[..., None]]):
    def __eq__(self, other: object) -> bool:
        """Invoke compares tasks by their code object, which ours all share."""
        return self is other

    __hash__ = Task.__hash__

    def get_arguments(self, ignore_unknown_help: bool | None = None) -> list[Argument]:
        """Invoke forgets each help text as it hands it out."""
        kept = dict(self.help)
        try:
            return super().get_arguments(ignore_unknown_help)
        finally:
            self.help = kept


def print_json(document: object) -> None:
    text = json.dumps(document, indent=2, ensure_ascii=False, default=str)
    # Control codes that JSON lets through, and the bytes of a name that is not UTF-8.
    print(re.sub(r"[\x7f-\x9f\ud800-\udfff]", lambda code: f"\\u{ord(code[0]):04x}", text))


def print_result(as_json: bool, document: object, *lines: object) -> None:
    """Print the document for `--json`, and otherwise the lines."""
    if as_json:
        print_json(document)
    else:
        print(*lines, sep="\n")


def print_findings(findings: Iterable[object]) -> None:
    sys.stdout.flush()  # They follow the result, when both streams go to one file.
    for finding in findings:
        print(printable(str(finding)), file=sys.stderr)


def findings_json(findings: Sequence[Finding]) -> dict[str, object]:
    is_ok = all(finding.severity != "error" for finding in findings)
    return {"ok": is_ok, "findings": [asdict(finding) for finding in findings]}


@contextmanager
def progress_bar(label: str, in_bytes: bool = False) -> Iterator[Callable[[int, int], None] | None]:
    """Yield a function that takes the amount done and the total, or None with no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress, TransferSpeedColumn

    sizes = (DownloadColumn(binary_units=True), TransferSpeedColumn()) if in_bytes else ()
    columns = (*Progress.get_default_columns(), *sizes)
    with Progress(*columns, console=Console(stderr=True), transient=True) as display:
        bar = display.add_task(label, total=None)
        yield lambda done, total: display.update(bar, completed=done, total=total)


def _make_dry(name: str, is_possible: bool, kwargs: dict[str, Any]) -> None:
    # Invoke takes --dry for itself, and would run the task all the same.
    if not is_possible:
        raise InputError.at("--dry", f"{name} has no dry run", "Nothing was done. Leave it out.")
    kwargs["dry_run"] = True


def _guarded(call: Callable[[], int | None], as_json: bool) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # nohup
            signal.signal(number, signal.default_int_handler)
    # Ansible, pydantic and pyodps make a million objects that stay. Scanning them again and again,
    # and once more at exit, is a fifth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    try:
        status = _reporting_errors(call, as_json)
        sys.stdout.flush()  # A closed pipe is noticed here, and not with a traceback at exit.
        return status
    except KeyboardInterrupt:
        print("Interrupted. Running the command again is safe.", file=sys.stderr)
        return INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE


def _reporting_errors(call: Callable[[], int | None], as_json: bool) -> int:
    try:
        return call() or 0
    except BrokenPipeError:
        raise
    except Exception as caught:
        if {"--debug", "-d"} & set(sys.argv):
            import traceback

            traceback.print_exc()
        error = explained(caught)
        print(printable(str(error)), file=sys.stderr)
        if as_json:
            print_json(findings_json(error.findings))
        return error.exit_status


def explained(error: Exception) -> TrainopsError:
    if isinstance(error, TrainopsError):
        return error
    import shutil

    from trainops.tools import not_started

    if absent := not_started(error):
        return absent
    if isinstance(error, shutil.Error) and isinstance(error.args[0], list):  # From copytree.
        _, target, why = error.args[0][0]
        return StageError.at(target, why.partition(": '")[0], "Fix that, and try again.")
    if isinstance(error, OSError) and error.strerror:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):  # In a copy, the second name is the target.
            where = error.filename2 or error.filename or "this machine"
            return StageError.at(where, error.strerror, "Make room on its disk, and try again.")
        remedy = "Fix that and run the command again."
        return StageError.at(error.filename or "this machine", error.strerror, remedy)
    problem = f"unexpected {type(error).__name__}: {error}"
    return StageError.at("trainops", problem, "This is a bug. --debug shows where it happened.")
