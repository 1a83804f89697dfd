"""Run each collector in a process of its own, so that a dead NAS or a hung tool costs only that."""

import contextlib
import fcntl
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from typing import IO, Callable, Dict, Iterable, List, NoReturn, Optional
from urllib.parse import quote

from trainops_exporter.textfile import Sample
from trainops_files.tool_output import last_line

Collector = Callable[[], Iterable[Sample]]


class Failed(Exception):
    """A collector cannot do its work. What it has yielded so far still counts."""


def collect(collectors: Dict[str, Collector], state_dir: str, seconds: float) -> List[Sample]:
    """Return all their samples, and whether each worked. Say why not on standard error."""
    deadline, samples = time.monotonic() + seconds, []
    with contextlib.ExitStack() as stack:
        children = []
        for name, collector in collectors.items():
            file = stack.enter_context(tempfile.TemporaryFile("w+", 1, dir=state_dir))
            pid = os.fork()
            if pid == 0:
                _work(name, collector, state_dir, file)
            children.append((name, pid, file))
        for name, pid, file in children:
            status = _wait(pid, deadline)
            if status is None:
                print("{}: no answer within {:g} s".format(name, seconds), file=sys.stderr)
            file.seek(0)
            samples += [Sample(*json.loads(line)) for line in file if line.endswith("\n")]
            samples.append(Sample("collector_success", int(status == 0), {"collector": name}))
    return samples


def output_of(*command: str) -> str:
    """Return what a program prints. It inherits the collector's lock."""
    pipe = subprocess.PIPE
    done = subprocess.run(command, stdout=pipe, stderr=pipe, close_fds=False)
    if done.returncode:
        said = last_line((done.stdout + done.stderr).decode(errors="replace"))
        raise Failed("{} failed: {}".format(os.path.basename(command[0]), said))
    return done.stdout.decode(errors="replace")


def _work(name: str, collector: Collector, state_dir: str, file: IO[str]) -> NoReturn:
    status = 1
    try:
        os.setsid()
        _lock(os.path.join(state_dir, quote(name, safe="")[-200:] + ".lock"))
        for sample in collector():
            print(json.dumps(sample), file=file)
        status = 0
    except Exception as error:
        kind = "" if isinstance(error, Failed) else type(error).__name__ + ": "
        print("{}: {}{}".format(name, kind, error), file=sys.stderr, flush=True)
    finally:
        os._exit(status)


def _lock(path: str) -> None:
    """A process that hangs in the kernel cannot be killed. Do not add one to it every minute."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    os.set_inheritable(descriptor, True)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise Failed("its last try still hangs") from None


def _wait(pid: int, deadline: float) -> Optional[int]:
    """Return the child's status, or kill it at the deadline and return None."""
    while True:
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            return status
        if time.monotonic() > deadline:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(pid, signal.SIGKILL)
            return None
        time.sleep(0.02)
