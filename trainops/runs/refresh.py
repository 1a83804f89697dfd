"""Bring a record up to date from the files that its supervisors write."""

import re
from datetime import UTC, datetime
from pathlib import Path

from trainops.runs.logs import last_lines
from trainops.runs.record import Record, now
from trainops_supervisor import folder, judge
from trainops_supervisor.folder import Launch


def apply_progress(record: Record, launch: Launch) -> None:
    order, plan = folder.read(launch.order), folder.read(launch.plan)
    stop = folder.read(launch.stop)
    if order and plan:
        found = (folder.read(launch.report(replica["name"])) for replica in plan["replicas"])
        reports = list(filter(None, found))
        record.metrics = judge.logged_metrics(reports)
        record.warnings = [report["warning"] for report in reports if report.get("warning")]
        record.attempts, record.step = order["attempt"], order.get("step")
        record.state = "running" if order["started"] else "starting"
        record.started, record.halted = _moment(order["started"]), _moment(order.get("halted"))
        if pace := order.get("pace"):
            record.global_step, record.steps_per_second = pace["step"], pace["rate"]
    if stop is not None:
        record.state = "stopping"
    record.count_time(now())


def _moment(timestamp: float | None) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


def apply_verdict(record: Record, launch: Launch) -> bool:
    """End the record as the lead's verdict says. Return False if there is none."""
    verdict = folder.read(launch.verdict)
    if verdict is None:
        return False
    failure = verdict["failure"] or {}
    ended = datetime.fromtimestamp(verdict["ended"], UTC)
    record.end(verdict["state"], failure.get("code"), failure.get("reason"), ended)
    record.failed_in, record.last_lines = failure.get("source"), failure.get("last_lines", [])
    record.metrics, record.attempts = verdict["metrics"], verdict["attempts"]
    record.models = verdict["models"]
    return True


def end_without_verdict(record: Record, launch: Launch) -> None:
    """End the record of a run whose processes are all gone and left no verdict."""
    if record.state == "stopping":
        record.end("stopped", "stopped", "stopped on request", now())
        return
    if record.launched is None:
        record.end("failed", "not_started", "deploy ended before the run was started", now())
        return
    if record.hosts and record.state == "starting":
        record.end("failed", "launch_failed", "its hosts could not start it", now())
    else:
        record.end("failed", "lost", "its processes ended without a verdict", now())
    lines = last_lines(Path(launch.log("supervisor")), 200)
    # mpirun follows the cause with a page of guesses, between rules.
    own = re.sub(r"(?ms)^-{20,}$.*?^-{20,}$", "", "\n".join(lines)).splitlines()
    record.failed_in = "supervisor"
    record.last_lines = [line for line in own if line.strip()][-5:] or lines[-15:]
