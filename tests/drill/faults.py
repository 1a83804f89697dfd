"""What can go wrong under a deploy, and the seeded schedule of it."""

import os
import random
import subprocess
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from tests.lab.runs import MOUNT_AGAIN, active_pods
from trainops.lab import layout, power, sandbox, services

MOMENTS = ("check", "hosts", "cluster", "image", "data", "run", "training", "closing", "collect")
SPANS = {"run": 2, "training": 2, "closing": 0.1, "collect": 0}
"""A fault comes up to this many seconds into its moment."""
PAST_EVERY_LIMIT = 70
"""Seconds. By then Kubernetes has given up a silent node, and the lead a silent replica."""


@dataclass(frozen=True)
class Fault:
    kind: str
    moment: str
    delay: float
    seconds: float
    node: str

    def __str__(self):
        what = self.kind.replace("a node", self.node)
        span = "" if is_instant(self.kind) else f" for {self.seconds:.0f} s"
        return what + span

    def under(self, command):
        """A context in which the fault holds."""
        return command.site.kinds[self.kind][0](self, command)


def is_instant(kind):
    return kind == "SIGKILL" or kind.endswith(" killed")


@contextmanager
def killed(_, command):
    command.process.kill()
    yield


def away(daemon):
    @contextmanager
    def outage(*_):
        sandbox.stop_daemon(daemon)
        try:
            yield
        finally:
            services.start_servers()

    return outage


def api_server_away(*_):
    rule = "INPUT ! -i lo -p tcp --dport 6443 -j REJECT --reject-with tcp-reset"
    return power.filtered("node1", rule)


def on_node(outage):
    return lambda fault, _: outage(fault.node)


def kills(pattern):
    """SIGKILL to what matches, on the fault's node or else on the first that has any."""

    @contextmanager
    def kill(fault, command):
        script = f"pkill -9 -f '{pattern}' && echo killed || :"
        any(command.lab.on(node, script) for node in (fault.node, *layout.HOSTS))
        yield

    return kill


@contextmanager
def host_drained(fault, command):
    command.lab("drain", fault.node, "--env", command.site.env, "--yes")
    try:
        yield
    finally:
        command.lab("drain", fault.node, "--env", command.site.env, "--undo")


@contextmanager
def filled(mount):
    """Shrinks a tmpfs to nearly what it holds, and fills the rest."""
    assert mount.is_mount(), f"{mount} is on this machine's own disk. Run `invoke lab.down` first."
    before = os.statvfs(mount)
    used = (before.f_blocks - before.f_bfree) * before.f_frsize

    def resize(size):
        subprocess.run(["mount", "-o", f"remount,size={size}", mount], check=True)

    try:
        with (mount / "filler").open("wb", buffering=0) as filler:
            resize(used + 2**24)
            with suppress(OSError):
                while filler.write(bytes(2**20)):
                    pass
        yield
    finally:
        (mount / "filler").unlink()
        resize(before.f_blocks * before.f_frsize)


@contextmanager
def drained(fault, command):
    """Drains the node of a replica, if there is one. On node1's turn, no other node has room."""
    lab, own = command.lab, "--selector=trainops/run"
    running = ("--field-selector=status.phase=Running", "-ojsonpath={..spec.nodeName}")
    nodes = lab.kubectl("get", "pods", "-ntrainops", own, *running).split()
    node = fault.node if fault.node in nodes or not nodes else nodes[0]
    others = [name for name in layout.HOSTS if name != node]
    try:
        if fault.node == "node1":
            lab.kubectl("cordon", *others)
        lab("drain", node, "--env", "lab", "--yes")
        yield
    finally:
        lab("drain", node, "--env", "lab", "--undo")
        lab.kubectl("uncordon", *others)


@contextmanager
def unmounted(fault, command):
    """Pods that run keep their mount. A new one gets the empty folder beneath."""
    command.lab.on(fault.node, "umount --lazy /mnt/trainops")
    try:
        yield
    finally:
        command.lab.on(fault.node, MOUNT_AGAIN)


@contextmanager
def quota_full(_, command):
    lab = command.lab
    pods = max(len(active_pods(lab)), 1)
    lab.kubectl("create", "quota", "drill", "-ntrainops", f"--hard=pods={pods}")
    try:
        yield
    finally:
        lab.kubectl("delete", "quota", "drill", "-ntrainops")


# Each kind, and the moments at which it has something to break.
ON_KUBERNETES = {
    "SIGKILL": (killed, MOMENTS),
    "the registry away": (away("registry"), ("check", "image", "data", "run")),
    "the store away": (away("s3"), ("check", "data", "training", "closing")),
    "the table service away": (away("maxcompute"), ("check", "run", "training")),
    "the API server away": (api_server_away, MOMENTS[1:]),
    "a node cut off": (on_node(power.cut_off), ("hosts", "data", "run", "training", "closing")),
    "a node frozen": (on_node(power.frozen), ("data", "run", "training", "closing")),
    "shared storage full": (lambda *_: filled(layout.NAS), ("data", "run", "training", "closing")),
    "this disk full": (lambda _, command: filled(command.disk), ("hosts", *MOMENTS[5:])),
    "a second user": (lambda *_: nullcontext(), MOMENTS[3:]),
    "a node drained": (drained, ("data", "run", "training", "training", "closing")),
    "the NAS unmounted on a node": (unmounted, ("cluster", "image", "data", "run", "training")),
    "the quota full": (quota_full, ("cluster", "data", "run", "training", "closing")),
}
ONLY_KUBERNETES = (
    "the registry away",
    "the API server away",
    "the NAS unmounted on a node",
    "the quota full",
)
OVER_SSH = {
    **{kind: ON_KUBERNETES[kind] for kind in ON_KUBERNETES if kind not in ONLY_KUBERNETES},
    "a node drained": (host_drained, ("run", "training", "training", "closing")),
    "a node powered off": (on_node(power.powered_off), ("data", "run", "training", "training")),
    "a rank killed": (kills("[t]rain.py"), ("training",)),
    "an ssh killed": (kills("^ssh .*[t]rainops_supervisor.host"), ("run", "training")),
    "a keeper killed": (kills("[t]rainops_supervisor.keeper"), ("run", "training", "closing")),
}


def schedule(kinds, seed, count, longest):
    """Every kind comes once before any comes again. One outage in six is the `longest`."""
    dice, faults = random.Random(seed), []
    while len(faults) < count:
        for kind in dice.sample(list(kinds), len(kinds)):
            moment = dice.choice(kinds[kind][1] if dice.random() < 0.85 else MOMENTS)
            delay = dice.uniform(0, SPANS.get(moment, 0.6))
            is_long = len(faults) // len(kinds) % 6 == 1
            seconds = longest if is_long else dice.uniform(2, min(10, longest))
            seconds *= not is_instant(kind)
            faults.append(Fault(kind, moment, delay, seconds, dice.choice(list(layout.HOSTS))))
    return faults[:count]
