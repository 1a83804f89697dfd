"""The lead supervisor: it starts and restarts the group, closes the run and gives the verdict."""

import contextlib
import os
import signal
import threading
import time
from functools import partial
from typing import Callable, Dict, List, Optional

from trainops_supervisor import folder, log_metrics, masking, memory, state
from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json, retry_on_full_disk
from trainops_supervisor.judge.evidence import EVICTED, FINISHED, NAN, Evidence
from trainops_supervisor.judge.verdict import Judge
from trainops_supervisor.member import (
    BEAT_SECONDS,
    SILENCE_SECONDS,
    Evicted,
    HeartbeatFile,
    HeartbeatMonitor,
    Member,
)
from trainops_supervisor.metrics import Readings, nan_loss
from trainops_supervisor.uploads import Uploads
from trainops_supervisor.watchdog import Watchdog

RETRIED = ("replica_failed", "replica_lost", "evicted", "step_failed")
SPARE_BYTES = 256 * 1024
"""Kept in a file until the end, so that a job that fills the disk leaves room for its verdict."""


class Lead:
    """Leads one launch. Its state is all in order.json, so a replacement can take over."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.launch = member.launch
        self.plan = member.plan
        self.order = HeartbeatFile(
            self.launch.order, state.ORDER, attempt=1, phase="gather", started=None
        )
        self.monitors = {replica["name"]: HeartbeatMonitor() for replica in self.plan["replicas"]}
        self.reports: Dict[str, Json] = {}
        self.log = member.open_log("supervisor")
        self.uploads = Uploads(self.launch, self.plan) if self.plan.get("upload") else None
        self.evidence = Evidence(self.launch, self.plan, os.path.lexists(self.launch.order))
        if self.order.was_damaged:
            self.order.post(attempt=member.report["attempt"] or 1, phase="halt")
            member.warn_of_damage(self.launch.order)
        if self.evidence.was_damaged:
            member.warn_of_damage(self.launch.evidence)

    def run(self) -> Json:
        with contextlib.suppress(FileNotFoundError):
            os.unlink(self.launch.manifest)  # It is written anew if this launch succeeds.
        with contextlib.suppress(OSError):
            folder.write_bytes(self.launch.spare, os.urandom(SPARE_BYTES), durable=False)
        try:
            return self._lead()
        except Evicted:
            self._end_attempt(EVICTED)
            # Upload in the time that is left: the storage may be lost with the machine.
            if self.uploads:
                self.member.finish(self.uploads.last_step())
            raise

    def _lead(self) -> Json:
        failure: Optional[Failure] = None
        judge: Optional[Judge] = None
        try:
            self._train_with_retries()
            self.order.post(halted=self.order.content.get("halted") or time.time())
            judge = Judge(self.evidence, self._logged(), self.member.hidden)
            self._judge(judge)
        except Failure as caught:
            failure = caught
            self.order.post(halted=self.order.content.get("halted") or time.time())
            self._halt("halt", is_broken=failure.code not in ("stopped", "max_time"))
            self._end_attempt(FINISHED if judge and failure.code != NAN else failure.code)
        if failure and folder.is_full(self.launch.run_dir):
            failure.reason += "; the disk of its run's folder is full"
            failure.remedy = "Make room on that disk, and resume it."
        with contextlib.suppress(OSError):
            os.unlink(self.launch.spare)
        unsent = self._upload()
        return self._conclude(failure or unsent, judge)

    def _judge(self, judge: Judge) -> None:
        self.order.post(step="judge")
        self._in_background(partial(self.evidence.begin, self.order["attempt"]))
        self._end_attempt(FINISHED)
        try:
            self._in_background(judge.run)
        finally:
            if nan_loss(judge.readings.values):
                self._end_attempt(NAN)
        self.order.post(step=None)

    def _in_background(self, work: Callable[[], None]) -> None:
        """Read the output, which may take minutes, while the heartbeat goes on."""
        raised: List[Exception] = []

        def guarded() -> None:
            try:
                work()
            except Exception as error:  # Whatever a job has left there, the run gets a verdict.
                raised.append(error)

        thread = threading.Thread(target=guarded, daemon=True)
        thread.start()
        thread.join(BEAT_SECONDS)
        while thread.is_alive():
            self._tick()
            thread.join(BEAT_SECONDS)
        for error in raised:
            reason = "its output could not be checked: {}".format(error)
            raise error if isinstance(error, Failure) else Failure("missing_output", reason)

    def _end_attempt(self, outcome: str, attempt: Optional[int] = None) -> None:
        attempt = attempt or self.order["attempt"]
        self._read_reports()
        reports = [report for report in self.reports.values() if report["attempt"] == attempt]
        unfinished = [name for report in reports for name in report.get("unfinished") or ()]
        self.evidence.end(attempt, outcome, self._logged(attempt).values, unfinished)

    def _upload(self) -> Optional[Failure]:
        """Run the final upload, however training ended. `stop` and max_time do not cut it."""
        if self.uploads is None:
            return None
        step = self.uploads.last_step()
        self.order.post(step=step["name"])
        child = self.member.start(step, has_metrics=False)
        while self.member.child is not None:
            self._tick()
        self.order.post(step=None)
        reason = "its output could not be copied to the store"
        failure = Failure("upload_failed", reason, step["name"], child.output.last_lines)
        return failure if child.exit_code else None

    def _train_with_retries(self) -> None:
        while True:
            try:
                return self._attempt()
            except Failure as failure:
                attempt = self.order["attempt"]
                if failure.code not in RETRIED or attempt > self.plan["retries"]:
                    raise
                self.log.say("{}; retry {} of {}".format(failure, attempt, self.plan["retries"]))
                self._end_attempt(failure.code)
                self.order.post(attempt=attempt + 1, phase="gather", is_broken=True)
                self._halt("gather", is_broken=True)
                self._end_attempt(failure.code, attempt)  # With what was cut short meanwhile.

    def _attempt(self) -> None:
        if self.order["phase"] == "halt":
            raise Failure("replica_lost", "the lead was lost while the run was ending")
        if self.order["phase"] == "gather":
            self._wait(partial(self._have_gathered, time.monotonic()))
            self.order.post(started=self.order["started"] or time.time())
            self._in_background(partial(self.evidence.begin, self.order["attempt"]))
            self._run_steps("opening")
            self.order.post(phase="train")
        if self.order["phase"] == "train":
            self.log.say("attempt {}: {}".format(self.order["attempt"], ", ".join(self.monitors)))
            self._wait(partial(self._has_trained, Watchdog(self.plan)))
        self._halt("close")
        self._run_steps("closing")

    def _run_steps(self, kind: str) -> None:
        for step in self.plan[kind]:
            self.order.post(step=step["name"])
            child = self.member.start(step, has_metrics=kind == "closing")
            self._wait(lambda: self.member.child is None)
            self.order.post(step=None)
            if child.ran_out_of_memory:
                raise _out_of_memory(step["name"], memory.limit(), child.output.last_lines)
            if child.exit_code != 0:
                reason = "step {} {}".format(step["name"], _ending(child.exit_code))
                raise Failure("step_failed", reason, step["name"], child.output.last_lines)

    def _have_gathered(self, since: float) -> bool:
        absent = [name for name in self.monitors if not self._is_ready(name)]
        limit = self.plan.get("start_seconds")
        if absent and limit and time.monotonic() > since + limit:
            reason = "{} did not start within {:g} s".format(", ".join(absent), limit)
            raise Failure("start_timeout", reason, absent[0])
        return not absent

    def _is_ready(self, name: str) -> bool:
        status = self.reports[name]["state"] if name in self.reports else "absent"
        # An evicted supervisor is on its way out. Its replacement reports `replaced`.
        return status not in ("absent", "running", "evicted") and not self._is_silent(name)

    def _has_trained(self, watchdog: Watchdog) -> bool:
        attempt = self.order["attempt"]
        watchdog.check({n: r for n, r in self.reports.items() if r["attempt"] == attempt})
        self.order.content["pace"] = watchdog.pace
        is_done = True
        for replica in self.plan["replicas"]:
            name, report = replica["name"], self.reports.get(replica["name"], {})
            status = report["state"] if report.get("attempt") == attempt else "idle"
            last_lines = report.get("last_lines") or []
            if status == "lost" or (status != "exited" and self._is_silent(name)):
                raise Failure("replica_lost", "{} was lost".format(name), name)
            if status in ("evicted", "replaced"):
                raise Failure("evicted", "{} was evicted or deleted".format(name), name)
            if status == "exited" and report.get("is_out_of_memory"):
                raise _out_of_memory(name, report.get("memory_limit"), last_lines)
            if status == "exited" and report.get("exit_code") != 0:
                reason = "{} {}".format(name, _ending(report.get("exit_code")))
                raise Failure("replica_failed", reason, name, last_lines)
            is_done &= status == "exited" or not replica["deciding"]
        return is_done

    def _is_silent(self, name: str) -> bool:
        return self.monitors[name].silence(self.reports.get(name)) > SILENCE_SECONDS

    def _wait(self, is_over: Callable[[], bool]) -> None:
        while True:
            self._read_reports()
            limit, started = self.plan["max_seconds"], self.order["started"]
            if os.path.exists(self.launch.stop):
                raise Failure("stopped", "stopped on request")
            if is_over():
                return
            if limit and started and time.time() > started + limit:
                raise Failure("max_time", "max_time of {:g} s ran out".format(limit))
            self._tick()

    def _halt(self, phase: str, is_broken: bool = False) -> None:
        """Enter `phase`, which makes the members end their processes, and wait until they do."""
        self.order.post(phase=phase, step=None, is_broken=is_broken)
        self.member.terminate(is_broken)
        self._read_reports()
        while self.member.child is not None or any(
            report["state"] == "running" and not self._is_silent(name)
            for name, report in self.reports.items()
        ):
            self._tick()
            self._read_reports()

    def _tick(self) -> None:
        self.member.tick(self.order.content)
        if self.uploads:
            self.uploads.poll()
        if self.order.is_due:
            self.order.post()

    def _read_reports(self) -> None:
        """Read the replicas' reports. Of one that cannot be read, the last good one stays."""
        for name in self.monitors:
            report = state.read(self.launch.report(name), state.REPORT)
            if report is not None:
                self.reports[name] = report
        self.reports[self.member.replica["name"]] = self.member.report.content

    def _logged(self, attempt: Optional[int] = None) -> Readings:
        reports = (self.reports[name] for name in self.monitors if name in self.reports)
        return log_metrics.merged(reports, attempt or self.order["attempt"])

    def _conclude(self, failure: Optional[Failure], judge: Optional[Judge]) -> Json:
        result = (
            "succeeded" if not failure else "stopped" if failure.code == "stopped" else "failed"
        )
        hide = partial(masking.hide, hidden=self.member.hidden)
        if failure:
            failure.reason = hide(failure.reason)
        verdict = {
            "state": result,
            "failure": failure.as_json() if failure else None,
            "metrics": judge.metrics if judge else self._logged().values,
            "models": judge.models if judge else [],
            "manifest": judge.manifest_sha256 if judge and not failure else None,
            "warnings": [hide(text) for text in judge.warnings] if judge else [],
            "attempts": self.order["attempt"],
            "started": self.order["started"],
            "ended": time.time(),
            "has_announcement": True,
        }
        if failure:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(self.launch.manifest)
        self.log.say(result + (": " + failure.reason if failure else ""))
        retry_on_full_disk(partial(folder.write, self.launch.verdict, verdict))
        return verdict


def _out_of_memory(name: str, limit: Optional[int], last_lines: List[str]) -> Failure:
    """The failure for running out of memory. It is not retried, as it would happen again."""
    size = " (limit {} MiB)".format(limit >> 20) if limit else ""
    return Failure("out_of_memory", "{} ran out of memory{}".format(name, size), name, last_lines)


def _ending(exit_code: Optional[int]) -> str:
    if exit_code is not None and -exit_code in set(signal.Signals):
        return "was killed by {}".format(signal.Signals(-exit_code).name)
    return "exited with status {}".format(exit_code)
