"""All the replicas as the lead sees them: which are there, have ended, or are lost."""

import signal
import time
from typing import Dict, List, Optional

from trainops_supervisor import blame, fence, folder, hosts_file, state
from trainops_supervisor.failure import Failure, Moved, out_of_memory
from trainops_supervisor.folder import Json
from trainops_supervisor.hub import Hub
from trainops_supervisor.member import Member
from trainops_supervisor.relay import SILENCE_SECONDS

LOOK_SECONDS = 2.0
DISMISS_SECONDS = 5.0
SSH_ENDED = "was ended by a signal, or by the loss of its keeper or its ssh"


class Group:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.launch, self.plan = member.launch, member.plan
        self.names = [replica["name"] for replica in self.plan["replicas"]]
        self.hub = Hub(self.launch, self.plan)
        self._relayed = set((self.plan.get("channel") or {}).get("relayed", ()))
        self._place: Optional[Json] = None
        self._looked = 0.0
        self._blame = blame.Blame()
        self.hosts = hosts_file.Watcher(self.launch, self.plan)
        self.is_fenced = False
        """Whether the replicas on other SSH hosts run behind fences, and so are lost sooner."""

    def listen(self, before: Optional[Json] = None) -> Optional[Json]:
        """Open the control channel, and return where. A lead that is alone can do without."""
        try:
            if self.hub.names or self.plan.get("channel"):
                self._place = self.hub.listen(before)
        except OSError as error:
            if self.hub.names:
                reason = "the lead cannot listen for the other replicas: {}".format(error)
                remedy = "See what else has that port on its machine, and resume."
                raise Failure("channel_blocked", reason, remedy=remedy) from error
        return self._place

    def give(self, order: Json) -> None:
        keys = ("attempt", "phase", "is_broken", "resume")
        self.hub.order = dict({key: order.get(key) for key in keys}, is_fenced=self.is_fenced)

    def dismiss(self) -> None:
        """Have the members that are there give up their room."""
        self.hub.order = dict(self.hub.order or {}, gives_way=True)
        deadline = time.monotonic() + DISMISS_SECONDS
        while any(map(self.hub.is_connected, self.names)) and time.monotonic() < deadline:
            time.sleep(0.05)

    def reports(self, attempt: Optional[int] = None) -> Dict[str, Json]:
        """Return the last report of each replica that has one, in the plan's order."""
        known = dict(self.hub.reports, **{self.names[0]: self.member.report.content})
        found = ((name, known[name]) for name in self.names if name in known)
        return {name: each for name, each in found if attempt in (None, each["attempt"])}

    def is_stopped(self) -> bool:
        return self.hub.is_stopped or folder.exists(self.launch.stop)

    def is_running(self) -> bool:
        running = (name for name, each in self.reports().items() if each["state"] == "running")
        return self._place is not None and not all(map(self._is_silent, running))

    def absent(self) -> List[str]:
        """Return the replicas that could not start an attempt now."""
        reports = self.reports()
        # An evicted supervisor is on its way out. Its replacement reports `replaced`.
        ready = {name for name in reports if reports[name]["state"] not in ("running", "evicted")}
        absent = [name for name in self.names if name not in ready or not self._is_there(name)]
        if absent and self.hub.clock > self._looked + LOOK_SECONDS:
            self._looked = self.hub.clock
            self.hub.restore_token()
            for name in filter(self._is_silent, absent):
                self._check_blocked(name)
        return absent

    def has_trained(self, attempt: int) -> bool:
        for name, report in self.reports().items():
            if report.get("moved_in") == attempt and report["state"] != "exited":
                raise Moved(name)
        is_done, reports = True, self.reports(attempt)
        for replica in self.plan["replicas"]:
            name, report = replica["name"], reports.get(replica["name"], {})
            status = report.get("state", "idle")
            if status == "lost" or (status != "exited" and self._is_silent(name)):
                raise self.loss_of(name)
            if status in ("evicted", "replaced"):
                how = SSH_ENDED if self.plan.get("hosts") else "was evicted or deleted"
                raise Failure("evicted", "{} {}".format(name, how), name)
            is_done &= status == "exited" or not replica["deciding"]
        failure = self._blame.cause(reports)
        if failure:
            raise failure
        return is_done and not any(map(blame.failed_process, reports.values()))

    def loss_of(self, name: str) -> Failure:
        host = (self.plan.get("hosts") or {}).get(name)
        place = " on {}".format(host) if name in self._relayed else ""
        return Failure("replica_lost", "{} was lost{}".format(name, place), name)

    def silent(self) -> List[str]:
        """Return the replicas that were there, and have been given up."""
        known = {*self.hub.heard, *self.hub.reports, *self.hosts.look()["gone"]}
        return [name for name in self.names if name in known and self._is_silent(name)]

    def unheard_for(self, name: Optional[str]) -> float:
        return self.hub.silence(name) if name and name in self.hub.heard else 0

    def root_cause(self, failure: Failure, attempt: int) -> Failure:
        """Once all have halted, name a lost replica in place of one that failed after it."""
        if failure.code == "replica_failed":
            for name, report in self.reports(attempt).items():
                status = report["state"]
                if status == "lost" or (status == "running" and self._is_silent(name)):
                    return self.loss_of(name)
        return failure

    def out_of_memory(self, with_exited: bool, with_absent: bool) -> Optional[Failure]:
        """Return that failure, if a replica has had it. An absent one may have been killed too."""
        states = ("lost", "exited", "running") if with_exited else ("lost",)
        found = [
            (report.get("exit_code") != -signal.SIGKILL, number, name, report)
            for number, (name, report) in enumerate(self.reports().items())
            if report.get("is_out_of_memory") and report["state"] in states
        ]
        if found:  # Replicas may share a control group. The one that was killed comes first.
            _, _, name, report = min(found)
            lines = (blame.failed_process(report) or report).get("last_lines") or []
            name = report.get("killed") or name
            return out_of_memory(name, report.get("memory_limit"), lines)
        for name in filter(self._has_gone, self.names) if with_absent else ():
            last = state.read(self.launch.shortage(name), state.SHORTAGE)
            if last:
                return out_of_memory(last["process"], last["limit"])
        return None

    def _check_blocked(self, name: str) -> None:
        blocked = (state.read(self.launch.report(name), state.REPORT) or {}).get("blocked")
        if blocked and self._place and blocked["hub"] == self._place["id"]:
            reason = "{}; a network policy or a firewall blocks it".format(blocked["reason"])
            raise Failure("channel_blocked", reason, name)

    def _is_there(self, name: str) -> bool:
        return name == self.names[0] or (self.hub.is_connected(name) and not self._is_silent(name))

    def _has_gone(self, name: str) -> bool:
        """A new lead cannot tell until the replica has had its time to reconnect."""
        return self._is_silent(name) or (name in self.hub.heard and not self._is_there(name))

    def _is_silent(self, name: str) -> bool:
        if name == self.names[0]:
            return False
        limit = fence.LOST_SECONDS if self.is_fenced and name in self._relayed else SILENCE_SECONDS
        return self.hub.silence(name) > limit or name in self.hosts.look()["gone"]
