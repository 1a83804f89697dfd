"""What every supervisor does: run one replica as an order says, and keep its report."""

import contextlib
import copy
import os
import signal
import time
from typing import TYPE_CHECKING, Any, Callable, List, Optional

from trainops_supervisor import blame, folder, memory, output, pods, state, tree
from trainops_supervisor.checkpoints.starting import Starter
from trainops_supervisor.child import Child
from trainops_supervisor.folder import Json, Launch
from trainops_supervisor.giving_way import GaveWay
from trainops_supervisor.log_metrics import LogMetrics
from trainops_supervisor.saved_paths import Collector

if TYPE_CHECKING:
    from typing import NoReturn

TICK_SECONDS = 0.05
# The tick while a command runs. It is longer, as every wake-up takes a core from the training.
WORK_SECONDS = 0.25
POST_SECONDS, REWRITE_SECONDS = 1.0, 10.0


class Evicted(Exception):
    """The supervisor was told to exit. This is not a verdict: a replacement may carry on."""


class Replaced(Exception):
    """Another supervisor has taken this one's place, so it must leave and write nothing more."""


class StateFile:
    """An order or a report. Each change goes to the control channel first, and then to storage."""

    def __init__(self, path: str, shape: state.Shape, **initial: Any) -> None:
        self.path = path
        self.content: Json = state.read(path, shape) or initial
        self.was_damaged = self.content is initial and state.is_damaged(path, shape)
        self.on_post: Callable[[Json], None] = lambda content: None
        self.schedule: Callable[[Callable[[], None]], object] = lambda save: save()
        self._posted: Json = {}
        self._due = self._saved_at = 0.0
        self._saved: Optional[Json] = None

    def __getitem__(self, key: str) -> Any:
        return self.content[key]

    def post(self, **changes: Any) -> None:
        self.content.update(changes)
        self._due = time.monotonic() + POST_SECONDS
        self._posted = copy.deepcopy(self.content)
        self.on_post(self._posted)
        self.schedule(self._save)

    def _save(self) -> None:
        now, content = time.monotonic(), self._posted
        if content != self._saved or now > self._saved_at + REWRITE_SECONDS:
            with contextlib.suppress(OSError):  # On a full disk the next post tries again.
                folder.write(self.path, content, durable=False)
                self._saved, self._saved_at = content, now

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due


class Member:
    """The supervisor of one replica."""

    def __init__(self, launch: Launch, plan: Json, name: str) -> None:
        self.launch = launch
        self.plan = plan
        self.replica = next(replica for replica in plan["replicas"] if replica["name"] == name)
        self._is_evicted = self._is_moving = False
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._on_signal)
        self._claim = pods.Claim(launch, name)
        if pods.node():
            self._claim.take()
        self.hidden = output.secrets()
        self.child: Optional[Child] = None
        self._collector = Collector(plan)
        self.attempt = 1
        """The last that was ordered."""
        self.on_start: Callable[[], None] = lambda: None
        self.metrics: Optional[LogMetrics] = None
        """Those of the attempt that this supervisor started last."""
        self.report = StateFile(
            launch.report(name), state.REPORT, attempt=0, state="idle", metrics={}
        )
        self.starter = Starter(launch, plan, name, lambda line: self.open_log(name).say(line))
        shortage = state.read(launch.shortage(name), state.SHORTAGE)
        self.gauge = memory.Gauge(launch.shortage(name))
        if shortage:  # The supervisor before this one was killed with that process.
            killed = {"killed": shortage["process"], "memory_limit": shortage["limit"]}
            self.report.post(state="lost", is_out_of_memory=True, **killed)
        elif self.report.was_damaged:
            attempt = (state.read(launch.order, state.ORDER) or {}).get("attempt", 0)
            self.report.post(state="lost", attempt=attempt)
            self.warn_of_damage(self.report.path)
        elif self.report["state"] in ("running", "evicted"):
            self.report.post(state="lost" if self.report["state"] == "running" else "replaced")

    def tick(self, order: Optional[Json]) -> None:
        if self._is_evicted:
            self.report_move(order)
            self.halt()
            raise Evicted
        self.attempt = order["attempt"] if order else self.attempt
        wanted = order["attempt"] if order and order["phase"] == "train" else 0
        if self.report["state"] == "running":
            if wanted != self.report["attempt"]:
                self.terminate(is_broken=bool(order and order.get("is_broken")))
        elif order and wanted > self.report["attempt"] and self.starter.is_ready(order):
            self._begin(order)
        else:
            listing = self.starter.listing(order)
            if listing:
                self.report.post(checkpoints=listing)
        self._work()

    def _begin(self, order: Json) -> None:
        self.metrics = LogMetrics(self.plan, self.hidden)
        fresh: Json = dict(self.metrics.as_json(), last_lines=[], lines=0, unfinished=[])
        fresh.update(attempt=order["attempt"], is_out_of_memory=False, gave_way=0, checkpoints=None)
        fresh["node"] = pods.node()
        if self.starter.problem:  # Its ranks would begin at another step than the others.
            line = "trainops: the checkpoint could not be copied here: " + self.starter.problem
            self.open_log(self.replica["name"]).say(line)
            self.report.post(**dict(fresh, state="exited", exit_code=1, last_lines=[line]))
        else:
            self.start(self.starter.process(self.replica, order))
            self.report.post(state="running", **fresh)

    def report_move(self, order: Optional[Json]) -> None:
        """If a drain is evicting this replica, say so before its peers can fail because of it."""
        marker = self.launch.move(self.replica["name"])
        if self._is_evicted and folder.exists(marker):
            self._is_moving = True
            if order and order["phase"] == "train":
                self.report.post(moved_in=order["attempt"])
            with contextlib.suppress(OSError):
                os.unlink(marker)

    def give_way(self) -> "NoReturn":
        self.halt()
        self.report.post(gave_way=min((self.report.content.get("gave_way") or 0) + 1, 99))
        raise GaveWay

    def warn_of_damage(self, path: str) -> None:
        text = "{} was damaged, so what it said is lost".format(os.path.basename(path))
        self.open_log("supervisor").say("warning: " + text)
        self.report.post(warning=text)

    def open_log(self, name: str) -> output.Output:
        return output.Output(self.launch.log(name), self.hidden)

    def start(self, process: Json, has_metrics: bool = True) -> Child:
        """Start a replica, or a step of the plan."""
        log, metrics = self.launch.log(process["name"]), self.metrics if has_metrics else None
        prefixes = self.plan.get("env_prefixes", {})
        own = {name: prefixes.get(name, "") + text for name, text in process.get("env", {}).items()}
        folder.refresh_tree(self.plan["output_dir"])
        self.gauge.watch(process["name"])
        self.child = Child(
            process["command"],
            {**self.plan["env"], **own, "TRAINOPS_ATTEMPT": str(self.attempt)},
            process.get("work_dir") or self.plan["work_dir"],
            output.Output(log, self.hidden, metrics, self.plan.get("log_bytes")),
            process.get("cpus", ()),
            process.get("ranks", ()),
        )
        self.on_start()
        return self.child

    def halt(self) -> None:
        self.terminate(is_broken=self._is_evicted and not self._is_moving)
        while self.child is not None:
            self._work()

    def finish(self, step: Json) -> Optional[int]:
        """Run one step of ours to its end, whatever signals come, and return its exit code."""
        child = self.start(step, has_metrics=False)
        while self.child is not None:
            self._work()
        return child.exit_code

    def terminate(self, is_broken: bool) -> None:
        if self.child is not None:
            grace = self.plan["grace_seconds"]
            limit = self.plan.get("broken_grace_seconds") if is_broken else None
            self.child.terminate(min(grace, limit or grace))

    def _work(self) -> None:
        if self._claim.is_lost():  # With no SIGTERM, on which it would save an old checkpoint.
            tree.kill_all(tree.descendants)
            raise Replaced
        child = self.child
        if child is None:
            time.sleep(TICK_SECONDS)
        elif child.exit_code is None:
            child.kill_overdue(self.plan["grace_seconds"])
            child.work(WORK_SECONDS)
        news: Json = {}
        if child is not None and child.exit_code is not None and self._has_collected(child):
            self.child = None
            news = {"unfinished": self._unfinished(child)}
            if self.report["state"] == "running":
                # Whatever it exits with, an evicted process has not finished its training.
                news.update(state="evicted" if self._is_evicted else "exited")
                news.update(is_out_of_memory=child.ran_out_of_memory, memory_limit=memory.limit())
                news.update(exit_code=child.exit_code, last_lines=child.output.last_lines)
        failed = child and blame.first_rank(child.failed, self.plan, self.report["attempt"])
        if child and failed and failed != self.report.content.get("failed_rank"):
            news.update(failed_rank=failed, memory_limit=memory.limit())
            news.update(is_out_of_memory=child.ran_out_of_memory)
        if news or self.report.is_due or child is not self.child:
            news.update(self.metrics.as_json() if self.metrics else {})
            if child is not None:
                limiter = child.output.limiter
                news.update(
                    lines=limiter.lines,
                    warning=limiter.warning or self.report.content.get("warning"),
                )
            self.report.post(**news)
        if child is not self.child:
            self.gauge.watch(None)

    def _has_collected(self, child: Child) -> bool:
        if not self._collector.is_done(WORK_SECONDS):
            return False
        if self._collector.problem:  # An older file in the output must not pass for its model.
            child.output.say("trainops: " + self._collector.problem)
            child.exit_code = child.exit_code or 1
        self._collector = Collector(self.plan)
        return True

    def _unfinished(self, child: Child) -> List[str]:
        """Return the output files that were open for writing when we ended a process."""
        top = os.path.realpath(self.plan["output_dir"])
        names = {folder.name_of(p, top) for p in child.unfinished if folder.is_within(p, top)}
        return sorted(names.union(self.report.content.get("unfinished") or ()))

    def _on_signal(self, *_: object) -> None:
        self._is_evicted = True
