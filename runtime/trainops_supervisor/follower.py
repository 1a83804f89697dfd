"""A supervisor that is not the lead: it does what the lead orders, until there is a verdict."""

import contextlib
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Optional, Tuple

from trainops_supervisor import folder, giving_way, relay, state, tokens, tree
from trainops_supervisor.fence import Fence
from trainops_supervisor.folder import Json
from trainops_supervisor.member import TICK_SECONDS, WORK_SECONDS, Member, Replaced
from trainops_supervisor.spoke import Spoke

ABANDONED_SECONDS = 30 * 60.0
"""How long a lead that has gone may take to come back, or to be replaced."""
RELAYED_ABANDONED_SECONDS = 3 * relay.SILENCE_SECONDS
"""The same on a host with no shared storage, which would never see a verdict that it missed."""
DAMAGED_SECONDS = 5.0
COMPLAINT_SECONDS = 15.0


class Follower:
    def __init__(self, member: Member) -> None:
        self.member = member
        self.launch, self.plan, self.name = member.launch, member.plan, member.replica["name"]
        self.is_relayed = self.name in (self.plan.get("channel") or {}).get("relayed", ())
        log = self.launch.log(self.name) if self.is_relayed else None
        self.spoke = Spoke(self.name, len(self.plan["replicas"]), log)
        self._stored: Optional[Json] = None
        """order.json, as it was when the channel was last down."""
        self._since = time.monotonic()
        """When this process began, or learned of the present lead."""
        self._has_complained = False
        self._fence: Optional[Fence] = None
        member.on_start = self._arm_fence
        member.report.on_post = lambda report: self.spoke.tell(report=report)
        # An NFSv3 write waits 5 s if a v4 reader is slow to give up its delegation. Orders may not.
        self._writer = ThreadPoolExecutor(1)
        member.report.schedule = self._writer.submit
        member.report.post(blocked=None)
        if self.is_relayed:
            member.gauge.on_change = lambda shortage: self.spoke.tell(shortage=shortage)

    def run(self) -> bool:
        """Return False if the lead is gone, and has left no verdict."""
        try:
            verdict = self._follow()
            self.member.halt()
            if verdict and self.is_relayed:  # For this host's keeper.
                folder.retry_on_full_disk(lambda: folder.write(self.launch.verdict, verdict))
            self.member.report.post(has_verdict=verdict is not None)
            return verdict is not None
        finally:
            self.spoke.leave()
            self._writer.shutdown()

    def _follow(self) -> Optional[Json]:
        while not self.spoke.verdict:
            if self.spoke.is_replaced:
                raise Replaced
            if (self.spoke.order or {}).get("gives_way"):
                self.member.give_way()
            if not self.spoke.is_connected:
                verdict = state.read(self.launch.verdict, state.VERDICT)
                if verdict or self._is_abandoned():
                    return verdict
                self._look_for_lead()
            elif self.member.report.content["blocked"]:
                self.member.report.post(blocked=None)
            self.spoke.seconds = WORK_SECONDS if self.member.child else TICK_SECONDS
            self._tick(self._order())
        return self.spoke.verdict

    def _tick(self, order: Optional[Json]) -> None:
        """While the lead may give this host up, the replica runs only behind a fence."""
        member = self.member
        is_due = order and order["phase"] == "train" and order["attempt"] > member.report["attempt"]
        if is_due and order and order.get("is_fenced") and self.is_relayed and not member.child:
            order = order if self._put_up_fence() else None
        elif not member.child:
            self._take_down_fence()
        member.tick(order)
        if self._fence and self._fence.is_armed:
            is_hit = member.child or member.report["exit_code"] == -signal.SIGKILL
            if is_hit and self._fence.is_tripped:
                tree.kill_all(tree.descendants)  # Those that have left their process group.
                member.halt()
                member.open_log(self.name).say("trainops: killed, as the lead was out of reach")
                member.report.post(state="lost")
            if not member.child:
                self._take_down_fence()

    def _arm_fence(self) -> None:
        if self._fence:
            self._fence.arm(tree.descendants())  # The ranks come first.

    def _put_up_fence(self) -> bool:
        if self._fence and self._fence.is_tripped:
            self._take_down_fence()
        if not self._fence:
            lead, count = self.plan["channel"], len(self.member.replica.get("ranks") or ()) or 1
            with contextlib.suppress(OSError):
                key = tokens.read(self.launch, self.plan) or b""
                self._fence = Fence((lead["host"], lead["port"]), key, count)
        return self._fence is not None

    def _take_down_fence(self) -> None:
        if self._fence:
            self._fence.close()
        self._fence = None

    def _order(self) -> Optional[Json]:
        order, first, stored = self.spoke.order, self.spoke.first_order, self._stored
        if first and first["phase"] == "train" and first["attempt"] > self.member.report["attempt"]:
            # The attempt began with an earlier process in this place, whatever its file says.
            self.member.report.post(state="lost", attempt=first["attempt"])
        if order and stored and not self.spoke.is_connected and _place(stored) > _place(order):
            return dict(stored, phase="halt")  # A file may end a process, but never starts one.
        return order

    def _look_for_lead(self) -> None:
        before = self._stored or {}
        self._stored = state.read(self.launch.order, state.ORDER) or self._stored
        hub = (self._stored or {}).get("hub")
        if hub != before.get("hub"):
            self._since = time.monotonic()
        self.spoke.addresses = relay.addresses(self.plan, self._stored)
        self.spoke.use(tokens.read(self.launch, self.plan))
        is_unmet = (
            self.spoke.hub_id != hub["id"] if hub else self.is_relayed and not self.spoke.heard
        )
        if is_unmet and self.spoke.problem:
            self._complain(hub)

    def _complain(self, hub: Optional[Json]) -> None:
        """Say that a lead that is there cannot be reached. Only storage can carry this."""
        waited = time.monotonic() - self._since
        text = "{} cannot reach the lead at {}".format(self.name, self.spoke.problem)
        if waited > COMPLAINT_SECONDS and not self._has_complained:
            self._has_complained = True
            line = "trainops: {}. Does a network policy or a firewall block it?".format(text)
            if self.is_relayed:  # The link takes this to the supervisor's log.
                with contextlib.suppress(OSError):
                    print(line, file=sys.stderr, flush=True)
            else:
                self.member.open_log(self.name).say(line)
        noted = self.member.report.content.get("blocked") or {}
        if hub and waited > relay.SILENCE_SECONDS / 2 and noted.get("hub") != hub["id"]:
            self.member.report.post(blocked={"hub": hub["id"], "reason": text})

    def _is_abandoned(self) -> bool:
        silence = time.monotonic() - max(self.spoke.heard or 0, self._since)
        if state.is_damaged(self.launch.verdict, state.VERDICT):
            return silence > DAMAGED_SECONDS
        patience = giving_way.patience(self.plan, self._stored, self.member.report.content)
        if patience:
            if silence > patience:
                self.member.give_way()
            return False
        if self.spoke.heard is None and self._stored is None and not self.is_relayed:
            return False  # The lead may be waiting for room.
        return silence > (RELAYED_ABANDONED_SECONDS if self.is_relayed else ABANDONED_SECONDS)


def _place(order: Json) -> Tuple[int, int]:
    return order["attempt"], state.PHASES.index(order["phase"])
