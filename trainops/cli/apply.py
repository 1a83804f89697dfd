"""The task for a TFJob that the user wrote."""

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from trainops.cli.task import (
    INTERRUPTED,
    print_json,
    task,
)
from trainops.errors import counted, listing
from trainops.installation import worded

if TYPE_CHECKING:
    from trainops.operations.apply import Outcome

NOT_VERIFIED = (
    "That is only the operator's word: no model or metric was looked at. `invoke deploy` does that."
)


@task(changes=True, file="A YAML file with one TFJob.", detach="Apply it and return at once.")
def apply(
    file: str, env: str = "local", detach: bool = False, dry_run: bool = False, json: bool = False
) -> int:
    """Check, apply and follow a TFJob that you already have.

    Example: invoke apply tfjob.yaml --env lab
    """
    from trainops.cli.terminal import Terminal
    from trainops.config.environment import open_environment
    from trainops.operations.apply import Application
    from trainops.runners.kubernetes.tfjob import read_tfjob

    tfjob, terminal = read_tfjob(Path(file).expanduser()), Terminal()
    application = Application(tfjob, open_environment(env), terminal)
    outcome = application.outcome
    try:
        with terminal, application:
            application.run(detach, dry_run)
        status = 1 if outcome.state in ("failed", "stuck") else 0
    except KeyboardInterrupt:
        if outcome.state == "unapplied":
            raise
        status = INTERRUPTED
    print(*_summary(outcome), sep="\n", file=sys.stderr if json else sys.stdout)
    if json:
        print_json(asdict(outcome))
    return status


def _summary(outcome: "Outcome") -> list[str]:
    from trainops.operations.apply import REMEDIES

    subject = f"TFJob {outcome.name}"
    delete = f"kubectl delete tfjob {outcome.name} --namespace {outcome.namespace}"
    if outcome.state == "checked" and outcome.warnings:
        count = counted(len(outcome.warnings), "warning")
        return [f"{subject} would be accepted, but see the {count} above. Nothing was applied."]
    if outcome.state == "checked":
        return [f"{subject} passed every check. Nothing was applied."]
    if outcome.state == "applied":
        again = "  Apply it again to follow it."
        return [f"{subject} goes on without you.", again, f"  To stop it: {delete}"]
    if outcome.state == "succeeded":
        lines = [f"{subject} succeeded.", f"  {worded(NOT_VERIFIED)}"]
    else:
        verb = "is stuck, and was left in place" if outcome.state == "stuck" else "failed"
        lines = [f"{subject} {verb}: {outcome.reason}"]
        lines += [f"  {outcome.failed_in} | {line}" for line in outcome.last_lines]
        lines += [f"  {REMEDIES[outcome.reason_code or '']}"]
    if outcome.reason_code == "lost":
        return lines
    if outcome.left_running:
        lines += [f"  Not yet ended: {listing(outcome.left_running)}."]
    return [*lines, f"  To remove it, with its pods and their logs: {delete}"]
