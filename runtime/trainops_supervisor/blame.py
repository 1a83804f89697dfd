"""Which process failed first. When a rank dies its peers fail too, and may exit before it."""

import re
import signal
import time
from typing import Dict, Optional, Sequence

from trainops_supervisor.failure import Failure, ending
from trainops_supervisor.folder import Json
from trainops_supervisor.process import Process

CAUSE_SECONDS = 3.0
"""How long the lead waits for the cause, while it knows only of failures that followed from it."""
TERMINATED = "Find what sent the signal, and resume it. With `retries`, a run restarts by itself."


def first_rank(failed: Sequence[Process], plan: Json, attempt: int) -> Optional[Json]:
    """Describe for a report the first rank that failed by itself, or else the first that failed."""
    ranks = [process for process in failed if process.rank is not None]
    if not ranks:
        return None
    own = [process for process in ranks if not _follows_peer(process, plan.get("peer_errors"))]
    first = (own or ranks)[0]
    return {
        "attempt": attempt,
        "rank": first.rank,
        "follows_peer": not own,
        "exit_code": first.exit_code,
        "last_lines": first.output.last_lines,
    }


def _follows_peer(process: Process, pattern: Optional[str]) -> bool:
    has_raised = process.exit_code in (1, -signal.SIGABRT)
    return bool(has_raised and pattern and re.search(pattern, process.output.last_text))


def failed_process(report: Json) -> Optional[Json]:
    """A rank's failure is reported at once, while the replica's other ranks still run."""
    rank: Json = report.get("failed_rank") or {}
    if report["state"] in ("running", "exited") and rank.get("attempt") == report["attempt"]:
        return rank
    return report if report["state"] == "exited" and report.get("exit_code") != 0 else None


class Blame:
    """The failures of an attempt, in the order in which the lead has heard of them."""

    def __init__(self) -> None:
        self._heard: Dict[str, float] = {}

    def cause(self, reports: Dict[str, Json]) -> Optional[Failure]:
        """Return the failure to name: None if there is none, or while its cause is awaited."""
        now = time.monotonic()
        found = ((name, failed_process(report)) for name, report in reports.items())
        failed = {name: process for name, process in found if process}
        self._heard = {name: self._heard.get(name, now) for name in failed}
        if not failed:
            return None
        name = min(failed, key=lambda n: (bool(failed[n].get("follows_peer")), self._heard[n]))
        if failed[name].get("follows_peer") and now < self._heard[name] + CAUSE_SECONDS:
            return None
        return _failure(name, failed[name])


def _failure(name: str, process: Json) -> Failure:
    who = "rank {} ({})".format(process["rank"], name) if "rank" in process else name
    code, lines = process.get("exit_code"), process.get("last_lines") or []
    how = "exited with status 0 on SIGTERM, so it has not finished" if code == 0 else ending(code)
    remedy = TERMINATED if code in (0, -signal.SIGTERM) else None
    return Failure("replica_failed", "{} {}".format(who, how), name, lines, remedy)
