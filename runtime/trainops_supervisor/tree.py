"""Process trees on Linux, including the processes that leave their group or their parent."""

import contextlib
import ctypes
import os
import re
import signal
import time
from typing import Callable, Collection, Dict, Iterable, List, Set

MARK = "TRAINOPS_RUN_DIR"
"""The variable by which all processes of a run can be found."""
PR_SET_PDEATHSIG = 1
PR_SET_CHILD_SUBREAPER = 36

_libc = ctypes.CDLL(None)
spared: Set[int] = set()
"""Helpers of our own, which do not count as descendants."""


def adopt_orphans() -> None:
    """From now on, a descendant whose parent dies becomes a child of this process."""
    _libc.prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def on_parent_death(signal_number: int) -> Callable[[], None]:
    """A `preexec_fn`: the child gets this signal even if this process is killed outright."""

    def arm() -> None:
        _libc.prctl(PR_SET_PDEATHSIG, int(signal_number), 0, 0, 0)

    return arm


def descendants(spare: Collection[int] = ()) -> List[int]:
    """Living processes below this one, leaving out those in `spare` and all below them."""
    children: Dict[int, List[int]] = {}
    for pid in _pids():
        fields = _proc(pid, "stat").rpartition(b")")[2].split()
        if fields and fields[0] != b"Z" and pid not in spare and pid not in spared:
            children.setdefault(int(fields[1]), []).append(pid)
    found = list(children.get(os.getpid(), []))
    for pid in found:
        found.extend(children.get(pid, []))
    return found


def marked(variable: str, value: str) -> List[int]:
    """Processes that were started with this variable, whoever their parent is by now."""
    mark = os.fsencode("{}={}".format(variable, value))
    others = (pid for pid in _pids() if pid != os.getpid())
    return [pid for pid in others if mark in _proc(pid, "environ").split(b"\0")]


def files_being_written(pids: Iterable[int]) -> Set[str]:
    """The paths that these processes have open for writing."""
    paths = set()
    for pid in pids:
        with contextlib.suppress(OSError):
            for descriptor in os.listdir("/proc/{}/fd".format(pid)):
                flags = re.search(rb"flags:\s*(\d+)", _proc(pid, "fdinfo/" + descriptor))
                if flags and int(flags.group(1), 8) & os.O_ACCMODE != os.O_RDONLY:
                    with contextlib.suppress(OSError):
                        paths.add(os.readlink("/proc/{}/fd/{}".format(pid, descriptor)))
    return paths


def send(pids: Iterable[int], signal_number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal_number)


def kill_all(find: Callable[[], List[int]], seconds: float = 10) -> None:
    """Kill what `find` returns until it returns nothing, as a process may fork before it dies."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pids = find()
        if not pids:
            return
        send(pids, signal.SIGKILL)
        time.sleep(0.01)


def reap() -> Dict[int, int]:
    """Exit codes by pid of the children that have ended; negative for a signal."""
    ended = {}
    with contextlib.suppress(ChildProcessError):
        for pid, status in iter(lambda: os.waitpid(-1, os.WNOHANG), (0, 0)):
            ended[pid] = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
    return ended


def _pids() -> List[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def _proc(pid: int, name: str) -> bytes:
    try:
        with open("/proc/{}/{}".format(pid, name), "rb") as file:
            return file.read()
    except OSError:
        return b""
