"""The lead's part of a checked resume. It runs while no replica does."""

import uuid
from functools import partial
from typing import Callable, Dict, List, Optional

from trainops_supervisor import state, tokens
from trainops_supervisor.checkpoints import copying
from trainops_supervisor.checkpoints.aside import Aside
from trainops_supervisor.checkpoints.checking import Files
from trainops_supervisor.checkpoints.choosing import Choice
from trainops_supervisor.folder import Json
from trainops_supervisor.group import Group
from trainops_supervisor.judge.evidence import Evidence
from trainops_supervisor.member import StateFile
from trainops_supervisor.metrics import STEP_NAMES

MOST_KEPT = 50
"""Of the resumes of one launch, and of the names in each."""


class CheckedResume:
    def __init__(self, group: Group, order: StateFile, evidence: Evidence) -> None:
        self.group, self.order, self.evidence = group, order, evidence
        self.launch, self.plan = group.launch, group.plan
        self.is_strict = bool(self.plan.get("strict_checkpoints"))
        self.log = group.member.open_log("supervisor")
        self._server: Optional[copying.Server] = None

    def run(
        self,
        wait: Callable[[Callable[[], bool]], None],
        in_background: Callable[[Callable[[], None]], None],
    ) -> None:
        """Check the output, unless the run is new, and put the checkpoint in the order."""
        if self.order["attempt"] == 1 and not self.plan.get("earlier"):
            return
        request = uuid.uuid4().hex[:8]
        self.order.post(resume={"list": request} if self._apart() else None)
        wait(partial(self._have_listed, request))
        changes: Json = {"resume": None}
        in_background(partial(self._check, self._elsewhere(request), changes))
        self.order.post(**changes)

    def _apart(self) -> List[str]:
        """Return the replicas that must be given the checkpoint, as they have their own folder."""
        return list((self.plan.get("channel") or {}).get("relayed", ())) if self.is_strict else []

    def _listings(self, request: str) -> Dict[str, Json]:
        found = {name: each.get("checkpoints") for name, each in self.group.reports().items()}
        return {
            name: each["found"] for name, each in found.items() if each and each["id"] == request
        }

    def _have_listed(self, request: str) -> bool:
        awaited = set(self._apart()).difference(self._listings(request))
        return not awaited or awaited.issubset(self.group.absent())

    def _elsewhere(self, request: str) -> Dict[str, Files]:
        merged: Dict[str, Files] = {}
        for listing in self._listings(request).values():
            for key, found in listing.items():
                files = merged.setdefault(key, Files(set(), {}))
                files.whole.update(found["whole"])
                files.broken.update(found["broken"])
        return merged

    def _check(self, elsewhere: Dict[str, Files], changes: Json) -> None:
        top, attempt = self.plan["output_dir"], self.order["attempt"]
        aside = Aside(self.launch, top, attempt)
        try:
            choice = Choice(top, elsewhere, self.is_strict)
            changes["resume"] = {"checkpoint": choice.newest.name if choice.newest else None}
            note = self._note(choice)
            choice.apply(aside)
            if self._apart():
                changes["resume"]["port"] = self._serve(copying.offer(choice))
        except Exception as error:  # Whatever the output holds, the script may still manage.
            self.log.say("warning: its checkpoints could not be checked: {}".format(error))
            return
        for checkpoint, problem in choice.torn:
            text = "{} is torn ({}), and is now in {}"
            self.log.say(text.format(checkpoint.name, problem, aside.name))
        # A job of another framework may keep checkpoints of a kind that is not known here.
        if choice.newest or choice.torn or self.is_strict:
            self.log.say(_describe(note))
            earlier = [
                n for n in self.order.content.get("resumes") or () if n["attempt"] != attempt
            ]
            changes["resumes"] = [*earlier, note][-MOST_KEPT:]

    def _note(self, choice: Choice) -> Json:
        step = choice.step(choice.newest) if choice.newest else 0
        reached = [self._last_logged_step(), *(choice.step(each) for each, _ in choice.torn)]
        furthest = max((each for each in reached if each is not None), default=None)
        return {
            "attempt": self.order["attempt"],
            "checkpoint": choice.newest.name if choice.newest else None,
            "step": step,
            "steps_lost": None if step is None or furthest is None else max(furthest - step, 0),
            "set_aside": [each.name for each, _ in choice.torn][:MOST_KEPT],
        }

    def _last_logged_step(self) -> Optional[int]:
        """An attempt whose lead was lost has left no metrics here, but the record had some."""
        metrics = self.evidence.attempts[-1]["metrics"]
        if self.order["attempt"] == 1 and not metrics:
            metrics = self.plan["earlier"].get("metrics") or {}
        steps = [value for name, value in metrics.items() if name.lower() in STEP_NAMES and value]
        return int(max(steps)) if steps and state.count(int(max(steps))) else None

    def _serve(self, offered: Json) -> int:
        if self._server is None:
            key = tokens.read(self.launch, self.plan)
            if key is None:
                raise OSError("the launch's token is missing")
            self._server = copying.Server(self.order["hub"]["host"], key, self.plan["output_dir"])
        self._server.offered = offered
        return int(self._server.server_address[1])


def _describe(note: Json) -> str:
    """Say where an attempt begins, for the log."""
    step, lost = note["step"], note["steps_lost"]
    text = "there is no whole checkpoint"
    if note["checkpoint"]:
        at = "" if step is None else ", at step {}".format(step)
        text = "the newest whole checkpoint is {}{}".format(note["checkpoint"], at)
    if lost is None:
        return text
    return "{}; {} lost".format(text, "1 step was" if lost == 1 else "{} steps were".format(lost))
