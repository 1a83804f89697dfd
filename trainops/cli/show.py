"""Results, as people read them."""

import shlex
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from trainops.cli.task import print_json
from trainops.installation import program
from trainops.paths import shown
from trainops.runs.logs import Lines
from trainops.runs.reasons import REMEDIES
from trainops.runs.record import Record

if TYPE_CHECKING:
    from trainops.operations.preview import Preview

COLOURS = {"succeeded": "green", "failed": "red", "stopped": "yellow"}


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h {minutes % 60:02}m"
    return f"{minutes}m {rest:02}s" if minutes else f"{seconds:.1f}s"


def table(rows: Iterable[Sequence[str]], indent: str = "", file: TextIO | None = None) -> None:
    """Never wrapped or cut, so that a path or a command can be copied."""
    rows = list(rows)
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (cell + " " * (w - cell_len(cell)) for cell, w in zip(row, widths, strict=True))
        print(indent + "  ".join(cells).rstrip(), file=file)


def run(record: Record, env: str, as_json: bool) -> None:
    if as_json:
        print_json(record.as_json())
        return
    state = (record.state, f"bold {COLOURS.get(record.state, 'cyan')}")
    reason = f": {record.reason}" if record.reason and record.state != "stopped" else ""
    Console(soft_wrap=True).print(Text.assemble("\nRun ", (record.id, "bold"), " ", state, reason))
    for line in record.last_lines:
        print(f"  {record.failed_in} | {line}")
    if record.reason_code in REMEDIES:
        print(f"  {REMEDIES[record.reason_code]}")
    stages = (f"{s.name} {'skipped' if s.skipped else duration(s.seconds)}" for s in record.stages)
    output = shown(record.output_dir) if record.output_dir else record.output_uri or ""
    facts = [
        ("Step", _pace(record)),
        ("Metrics", _metrics(record)),
        ("Model", f"{output}/{record.models[0]}") if record.models else ("Output", output),
        ("Stored", record.store_uri or ""),
        ("Stages", ", ".join(stages)),
        ("Time", _time(record)),
        *(("Warning", text) for text in record.warnings),
    ]
    table((row for row in facts if row[1]), indent="  ")
    print("Next:")
    table(_next_steps(record, env), indent="  ")


def runs(records: Sequence[Record], env: str) -> None:
    if not records:
        print(f"No runs yet. Start one: {_command('deploy', env)}")
        return
    rows = (
        (r.id, r.job, r.state, f"{r.created.astimezone():%Y-%m-%d %H:%M}", r.user, _result(r))
        for r in records
    )
    table([("RUN", "JOB", "STATE", "STARTED", "USER", "RESULT"), *rows])


def lines(batch: Lines, file: TextIO) -> None:
    margin = f"{batch.source} | "
    file.write(margin + f"\n{margin}".join(batch.lines) + "\n")
    file.flush()


def left_running(record: Record, env: str) -> None:
    print(f"\nRun {record.id} goes on without you.", file=sys.stderr)
    table(_while_running(record, env), indent="  ", file=sys.stderr)


def preview(planned: "Preview") -> None:
    plan = planned.plan
    rows = [("python", ", ".join([planned.python, *planned.requirements]))]
    rows += [(f"on {change.host}", change.task) for change in planned.changes]
    rows += [(f"input {name}", source) for name, source in planned.inputs.items()]
    for group in (plan.opening, plan.replicas, plan.closing):
        rows += [(process.name, shlex.join(process.command)) for process in group]
    rows += [("must leave", " or ".join(patterns)) for patterns in plan.outputs]
    rows += [("must reach", f"{e.metric} {e.operator} {e.value:g}") for e in plan.expect]
    print(f"\nNothing was started. A deploy of {planned.job} to {planned.env} would use:")
    table(rows, indent="  ")


def _metrics(record: Record, most: int | None = None) -> str:
    def number(value: float | None) -> str:
        return "NaN" if value is None else f"{value:.4g}" if value % 1 else f"{value:.0f}"

    return ", ".join(f"{k} {number(v)}" for k, v in list(record.metrics.items())[:most])


def _pace(record: Record) -> str:
    rate = f", {record.steps_per_second:.3g} a second" if record.steps_per_second else ""
    return "" if record.global_step is None else f"{record.global_step}{rate}"


def _time(record: Record) -> str:
    spans = [f"{state} {duration(s)}" for state, s in record.state_seconds.items() if s >= 0.05]
    used = f"; {record.accelerator_minutes:.1f} accelerator-minutes" if record.accelerators else ""
    return ", ".join(spans) + used


def _result(record: Record) -> str:
    return (record.reason_code or "") if record.state == "failed" else _metrics(record, most=3)


def _command(words: str, env: str) -> str:
    return f"{program()} {words}" + ("" if env == "local" else f" --env {shlex.quote(env)}")


def _while_running(record: Record, env: str) -> list[tuple[str, str]]:
    return [
        (_command(f"logs {record.id} --follow", env), "return to it"),
        (_command(f"status {record.id}", env), "see how it is going"),
        (_command(f"stop {record.id}", env), "stop it"),
    ]


def _next_steps(record: Record, env: str) -> list[tuple[str, str]]:
    if not record.is_final:
        return _while_running(record, env)
    role = f" --role {record.failed_in}" if record.failed_in else ""
    steps = [(_command(f"logs {record.id}{role}", env), "read the logs")]
    if record.state == "succeeded":
        job = shlex.quote(shown(record.request.job_home))
        fetch = [] if record.output_dir else [(_command(f"fetch {record.id}", env), "copy it here")]
        return [
            *fetch,
            *steps,
            (_command(f"deploy --job {job} --set KEY=VALUE", env), "train with a change"),
            (_command("runs", env), "compare runs"),
        ]
    return [*steps, (_command(f"resume {record.id}", env), "go on from its last checkpoint")]
