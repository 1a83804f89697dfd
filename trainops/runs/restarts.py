"""The time that a run's retries and moves have cost."""

from datetime import UTC, datetime

from trainops.runs.record import Record, Restart, now
from trainops_supervisor import hosts_file, restarts
from trainops_supervisor.folder import Json, Launch

NO_HOST = "no_healthy_host"


def note_restarts(record: Record, order: Json) -> None:
    """Add this launch's restarts to the record. One that is not over counts until now."""
    own = [
        Restart(
            launch=record.launch,
            attempt=each["attempt"],
            reason=each["reason"],
            at=datetime.fromtimestamp(each["since"], UTC),
            seconds=round(max((each.get("until") or now().timestamp()) - each["since"], 0), 2),
        )
        for each in restarts.read(order)
    ]
    record.restarts = [*(each for each in record.restarts if each.launch != record.launch), *own]
    record.seconds_lost = round(sum(each.seconds for each in record.restarts), 2)


def note_wait_for_host(record: Record, launch: Launch) -> None:
    """Say why an active SSH run has not begun its next attempt."""
    if problem := (hosts_file.read(launch) or {}).get("problem"):
        record.reason_code, record.reason = NO_HOST, f"it waits for a healthy host: {problem}"
    elif record.reason_code == NO_HOST:
        record.reason_code = record.reason = None
