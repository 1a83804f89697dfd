"""Bring a record up to date from the files that its supervisors write."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from trainops.runs.logs import last_lines
from trainops.runs.record import NodeFailure, OfAttempt, Record, Resume, now
from trainops.runs.restarts import note_restarts
from trainops_supervisor import folder, log_metrics, state
from trainops_supervisor.failure import Failure, out_of_memory
from trainops_supervisor.folder import Json, Launch

Note = TypeVar("Note", bound=OfAttempt)
UNANNOUNCED = "its supervisor ended just after the verdict, so `latest` may not have moved"


def apply_progress(record: Record, launch: Launch) -> None:
    warnings: list[str] = []

    def read(path: str, shape: state.Shape) -> Json | None:
        content = state.read(path, shape)
        if content is None and state.is_damaged(path, shape):
            warnings.append(f"{_name(path, launch)} is damaged")
        return content

    order, plan = read(launch.order, state.ORDER), read(launch.plan, state.PLAN)
    if order and plan:
        found = (read(launch.report(each["name"]), state.REPORT) for each in plan["replicas"])
        reports = list(filter(None, found))
        record.metrics = log_metrics.merged(reports, order["attempt"]).values
        warnings += [report["warning"] for report in reports if report.get("warning")]
        record.attempts, record.step = order["attempt"], order.get("step")
        record.started, record.halted = _moment(order.get("started")), _moment(order.get("halted"))
        record.state = "running" if record.started else "starting"
        if (pace := order.get("pace")) and pace.get("step") is not None:
            record.global_step, record.steps_per_second = int(pace["step"]), pace.get("rate")
        resumes, failures = order.get("resumes"), order.get("failures")
        record.resumes = _with_notes(record.resumes, Resume, record.launch, resumes)
        record.steps_lost = sum(each.steps_lost or 0 for each in record.resumes)
        record.node_failures = _with_notes(
            record.node_failures, NodeFailure, record.launch, failures
        )
        note_restarts(record, order)
    record.warnings = warnings
    if Path(launch.stop).exists():
        record.state = "stopping"
        request = state.read(launch.stop, state.STOP) or {}
        record.stopped_by, record.drained_from = request.get("by"), request.get("drained_from")
    record.count_time(now())


def _with_notes(known: list[Note], kind: type[Note], launch: int, notes: Any) -> list[Note]:
    """Add what an order says of each attempt to what earlier launches have left."""
    new = [kind.model_validate(note | {"launch": launch}) for note in notes or ()]
    return list({(each.launch, each.attempt): each for each in [*known, *new]}.values())


def note_full_disk(record: Record, is_full: bool) -> None:
    """Say why an active run may be stuck."""
    if is_full:
        record.reason_code, record.reason = "disk_full", "the disk of its folder is full"
    elif record.reason_code == "disk_full":
        record.reason_code = record.reason = None


def _name(path: str, launch: Launch) -> str:
    return f"runs/{Path(launch.run_dir).name}/{folder.name_of(path, launch.run_dir)}"


def _moment(timestamp: float | None) -> datetime | None:
    return datetime.fromtimestamp(timestamp, UTC) if timestamp else None


def apply_verdict(record: Record, launch: Launch) -> bool:
    """End the record as the lead's verdict says. Return False if there is none."""
    verdict = state.read(launch.verdict, state.VERDICT)
    if verdict is None:
        return False
    failure = verdict.get("failure") or {}
    ended = datetime.fromtimestamp(verdict["ended"], UTC)
    record.end(verdict["state"], failure.get("code"), failure.get("reason"), ended)
    record.failed_in, record.last_lines = failure.get("source"), failure.get("last_lines") or []
    record.metrics, record.attempts = verdict["metrics"], verdict["attempts"]
    record.models, record.manifest = verdict["models"], verdict.get("manifest")
    record.remedy = failure.get("remedy")
    if record.reason_code == "out_of_memory" and not record.last_lines:  # It died with them.
        record.last_lines = _last_lines(launch, str(record.failed_in))
    record.warnings += verdict.get("warnings") or []
    if state.is_over(launch):
        record.unannounced_launch = None
    if news := state.read(launch.announcement, state.ANNOUNCEMENT):
        record.promoted, record.promotion_reason = news["promoted"], news.get("promotion_reason")
        record.warnings += news["warnings"]
        if record.promotion_reason:
            record.warnings.append(f"not promoted: {record.promotion_reason}")
    elif record.state == "succeeded" and verdict.get("has_announcement"):
        record.warnings.append(UNANNOUNCED)
    return True


def end_without_verdict(record: Record, launch: Launch) -> None:
    """End the record of a run whose processes are all gone and left no verdict."""
    if record.state == "stopping":
        record.end("stopped", "stopped", "stopped on request", now())
        return
    if record.launched is None:
        record.end("failed", "not_started", "deploy ended before the run was started", now())
        return
    if failure := _out_of_memory(launch):
        record.end("failed", failure.code, failure.reason, now())
        record.failed_in = failure.source
        record.last_lines = _last_lines(launch, str(failure.source))
        return
    if state.is_damaged(launch.verdict, state.VERDICT):
        record.end("failed", "lost", f"{_name(launch.verdict, launch)} is damaged", now())
    elif record.hosts and record.state == "starting" and not record.warnings:
        record.end("failed", "launch_failed", "its hosts could not start it", now())
    else:
        record.end("failed", "lost", "its processes ended without a verdict", now())
    lines = _last_lines(launch, "supervisor")
    record.failed_in, record.last_lines = (
        "supervisor",
        [line for line in lines if line.strip()][-5:],
    )


def lines_to_explain(source: str) -> int:
    """How many of a log's last lines are read to say why a run has failed."""
    return 200 if source == "supervisor" else 15


def _last_lines(launch: Launch, source: str) -> list[str]:
    return last_lines(Path(launch.log(source)), lines_to_explain(source))


def _out_of_memory(launch: Launch) -> Failure | None:
    """Return that failure if it ended all of a run's processes, as it may under systemd."""
    for replica in (state.read(launch.plan, state.PLAN) or {}).get("replicas", ()):
        name = replica["name"]
        if shortage := state.read(launch.shortage(name), state.SHORTAGE):
            return out_of_memory(shortage["process"], shortage["limit"])
        report = state.read(launch.report(name), state.REPORT) or {}
        if report.get("is_out_of_memory"):
            return out_of_memory(report.get("killed") or name, report.get("memory_limit"))
    return None
