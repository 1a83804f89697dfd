"""The coordinator's way to one host: host.py at the far end of `ssh`, asked in lines of JSON."""

import contextlib
import json
import select
import socket
import subprocess
import time
from typing import List

from trainops_supervisor.folder import Json

REPLY_SECONDS = 30.0
REPLY_MARK = b"trainops says "
"""It tells a reply from what a login script prints."""
SSH_FAILED = 255


class HostError(Exception):
    """Why a host cannot do what it was asked. The text follows the host's name."""


class Link:
    def __init__(self, command: List[str]) -> None:
        self._socket, theirs = socket.socketpair()
        self._lines = self._socket.makefile("rb")
        self.is_cut = False
        with theirs:  # What it says on standard error goes to the supervisor's log.
            self._process = subprocess.Popen(command, stdin=theirs.fileno(), stdout=theirs.fileno())

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    @property
    def is_cleared(self) -> bool:
        """Whether host.py has exited by itself, so that nothing of the run is left there."""
        return self._process.poll() in range(SSH_FAILED)

    def ask(self, name: str, seconds: float = REPLY_SECONDS, **arguments: object) -> Json:
        """Call a method of host.py's `Host`. After any error but its refusal, the link is cut."""
        line = b""
        try:
            self._socket.settimeout(seconds)
            self._socket.sendall(json.dumps([name, arguments]).encode() + b"\n")
            while REPLY_MARK not in line or not line.endswith(b"\n"):
                line = self._lines.readline()
                if not line:
                    raise ConnectionError
        except OSError as error:
            self.cut()
            is_late = isinstance(error, socket.timeout)
            raise HostError("does not answer" if is_late else "cannot be reached") from error
        reply: Json = json.loads(line.partition(REPLY_MARK)[2].decode())
        if "problem" in reply:
            raise HostError(reply["problem"])
        return reply

    def wait(self, seconds: float) -> None:
        """Sleep, but no longer than the link lasts. Its far end speaks only when it is asked."""
        if not self.is_cut and select.select([self._socket], [], [], seconds)[0]:
            time.sleep(0.005)

    def end(self) -> None:
        """Have the host end its part of the run."""
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def cut(self, after: float = 0) -> None:
        """Close the link, at once or when it has had some seconds to end."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(max(after, 0))
        self.is_cut = True
        self._process.kill()
        self._process.wait()
        self._lines.close()
        self._socket.close()
