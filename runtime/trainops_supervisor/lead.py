"""The lead supervisor: it starts and restarts the group, closes the run and gives the verdict."""

import os
import signal
import time
from functools import partial
from typing import Callable, Dict, List, Optional

from trainops_supervisor import folder, judge, memory, webhook
from trainops_supervisor.folder import Json, retry_on_full_disk
from trainops_supervisor.judge import Failure
from trainops_supervisor.member import (
    SILENCE_SECONDS,
    Evicted,
    HeartbeatFile,
    HeartbeatMonitor,
    Member,
)
from trainops_supervisor.output import Metrics, Output
from trainops_supervisor.uploads import Uploads
from trainops_supervisor.watchdog import Watchdog

RETRIED = ("replica_failed", "replica_lost", "evicted", "step_failed")


class Lead:
    """Leads one launch. Its state is all in order.json, so a replacement can take over."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.launch = member.launch
        self.plan = member.plan
        self.order = HeartbeatFile(self.launch.order, attempt=1, phase="gather", started=None)
        self.monitors = {replica["name"]: HeartbeatMonitor() for replica in self.plan["replicas"]}
        self.reports: Dict[str, Json] = {}
        self.log = Output(self.launch.log("supervisor"), member.hidden)
        self.uploads = Uploads(self.launch, self.plan) if self.plan.get("upload") else None

    def run(self) -> Json:
        try:
            return self._lead()
        except Evicted:
            # Upload in the time that is left: the storage may be lost with the machine.
            if self.uploads:
                self.member.finish(self.uploads.last_step())
            raise

    def _lead(self) -> Json:
        failure: Optional[Failure] = None
        written: Metrics = {}
        models: List[str] = []
        try:
            self._train_with_retries()
            written = judge.written_metrics(self.plan["output_dir"])
            models = judge.require_outputs(self.plan["output_dir"], self.plan["outputs"])
            judge.require_metrics({**self._logged(), **written}, self.plan["expect"])
        except Failure as caught:
            failure = caught
            self.order.post(halted=self.order.content.get("halted") or time.time())
            self._halt("halt", is_broken=failure.code not in ("stopped", "max_time"))
        metrics = {**self._logged(), **written}
        self.order.post(halted=self.order.content.get("halted") or time.time())
        unsent = self._upload()
        return self._conclude(failure or unsent, metrics, models)

    def _upload(self) -> Optional[Failure]:
        """Run the final upload, however training ended. `stop` and max_time do not cut it."""
        if self.uploads is None:
            return None
        step = self.uploads.last_step()
        self.order.post(step=step["name"])
        child = self.member.start(step)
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
                self.order.post(attempt=attempt + 1, phase="gather", is_broken=True)
                self._halt("gather", is_broken=True)

    def _attempt(self) -> None:
        if self.order["phase"] == "halt":
            raise Failure("replica_lost", "the lead was lost while the run was ending")
        if self.order["phase"] == "gather":
            self._wait(partial(self._have_gathered, time.monotonic()))
            self.order.post(started=self.order["started"] or time.time())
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
            child = self.member.start(step)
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
        state = self.reports[name]["state"] if name in self.reports else "absent"
        # An evicted supervisor is on its way out. Its replacement reports `replaced`.
        return state not in ("absent", "running", "evicted") and not self._is_silent(name)

    def _has_trained(self, watchdog: Watchdog) -> bool:
        attempt = self.order["attempt"]
        watchdog.check({n: r for n, r in self.reports.items() if r["attempt"] == attempt})
        self.order.content["pace"] = watchdog.pace
        is_done = True
        for replica in self.plan["replicas"]:
            name, report = replica["name"], self.reports[replica["name"]]
            state = report["state"] if report["attempt"] == attempt else "idle"
            if state == "lost" or (state != "exited" and self._is_silent(name)):
                raise Failure("replica_lost", "{} was lost".format(name), name)
            if state in ("evicted", "replaced"):
                raise Failure("evicted", "{} was evicted or deleted".format(name), name)
            if state == "exited" and report.get("is_out_of_memory"):
                raise _out_of_memory(name, report["memory_limit"], report["last_lines"])
            if state == "exited" and report["exit_code"] != 0:
                reason = "{} {}".format(name, _ending(report["exit_code"]))
                raise Failure("replica_failed", reason, name, report["last_lines"])
            is_done &= state == "exited" or not replica["deciding"]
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
        reports = ((name, folder.read(self.launch.report(name))) for name in self.monitors)
        self.reports = {name: report for name, report in reports if report is not None}
        self.reports[self.member.replica["name"]] = self.member.report.content

    def _logged(self) -> Metrics:
        return judge.logged_metrics(
            self.reports[name] for name in self.monitors if name in self.reports
        )

    def _conclude(self, failure: Optional[Failure], metrics: Metrics, models: List[str]) -> Json:
        state = "succeeded" if not failure else "stopped" if failure.code == "stopped" else "failed"
        verdict = {
            "state": state,
            "failure": failure.as_json() if failure else None,
            "metrics": metrics,
            "models": models,
            "attempts": self.order["attempt"],
            "started": self.order["started"],
            "ended": time.time(),
        }
        self.log.say(state + (": " + failure.reason if failure else ""))
        retry_on_full_disk(partial(folder.write, self.launch.verdict, verdict))
        if not failure and self.plan["latest"]:
            output = os.path.join(self.launch.run_dir, "output")
            retry_on_full_disk(partial(folder.point, self.plan["latest"], output))
        if self.plan.get("about"):
            outcome = {
                "reason": failure and failure.reason,
                "reason_code": failure and failure.code,
            }
            problem = webhook.call(
                dict(self.plan["about"], state=state, metrics=metrics, **outcome)
            )
            if problem:
                self.log.say(problem)
        return verdict


def _out_of_memory(name: str, limit: Optional[int], last_lines: List[str]) -> Failure:
    """The failure for running out of memory. It is not retried, as it would happen again."""
    size = " (limit {} MiB)".format(limit >> 20) if limit else ""
    return Failure("out_of_memory", "{} ran out of memory{}".format(name, size), name, last_lines)


def _ending(exit_code: Optional[int]) -> str:
    if exit_code is not None and -exit_code in set(signal.Signals):
        return "was killed by {}".format(signal.Signals(-exit_code).name)
    return "exited with status {}".format(exit_code)
