"""Python programs, forked from an interpreter that has already made their slow imports.

Importing Ansible and pydantic, or TensorFlow, is most of a short program's time, and the tests run
hundreds. Each still gets a process, pipes, signals and an exit of its own. Run as a program, this
file is the server.
"""

import gc
import json
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path


class Warm:
    """`imports` is code. It runs once, with this folder and these variables, when first needed."""

    def __init__(self, python, imports, cwd, env):
        self.cwd, self.env = cwd, dict(env)
        self._command = [python, "-P", __file__, imports]
        self._server = self._channel = None

    def start(self, words, variables, cwd=None, stderr=subprocess.PIPE):
        """`words` are a script or `-c` and code, then arguments. `variables` are added."""
        if not self._server:
            self._channel, theirs = _pair()
            with theirs:
                self._server = subprocess.Popen(
                    self._command, cwd=self.cwd, env=self.env, stdin=theirs
                )
        request = {"words": list(map(str, words)), "env": variables, "cwd": str(cwd or self.cwd)}
        pipes = [os.pipe() for _ in range(1 if stderr == subprocess.STDOUT else 2)]
        replies, theirs = _pair()
        with theirs:
            given = [theirs.fileno(), pipes[0][1], pipes[-1][1]]
            socket.send_fds(self._channel, [json.dumps(request).encode()], given)
        for _, writer in pipes:
            os.close(writer)
        return Forked(replies, *(os.fdopen(reader) for reader, _ in pipes))

    def close(self):
        if self._server:
            self._channel.close()
            self._server.wait()


class Forked:
    """The part of Popen that the tests use."""

    def __init__(self, replies, stdout, stderr=None):
        self.stdout, self.stderr, self.returncode = stdout, stderr, None
        self._replies = replies
        self._pid = int(replies.recv(16))

    def terminate(self):
        self._signal(signal.SIGTERM)

    def kill(self):
        self._signal(signal.SIGKILL)

    def communicate(self, timeout=None):
        """Past the time limit it is killed, which shows in its returncode."""
        with ThreadPoolExecutor() as pool:
            outputs = pool.map(lambda pipe: pipe and pipe.read(), (self.stdout, self.stderr))
            try:
                select.select([self._replies], [], [], timeout)
            finally:
                self.kill()
            self.returncode = int(self._replies.recv(16))
            return tuple(outputs)

    def close(self):
        self.kill()
        for each in filter(None, (self.stdout, self.stderr, self._replies)):
            each.close()

    def _signal(self, number):
        os.kill(self._pid, number)


def _pair():
    return socket.socketpair(type=socket.SOCK_SEQPACKET)


def _serve(channel):
    """Returns only in a new process, with its request and its two pipes."""
    while True:
        request, given, *_ = socket.recv_fds(channel, 2**18, 3)
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG if request else 0)[0]:
                pass
        if not request:
            os._exit(0)
        if not os.fork():
            return json.loads(request), _fork_and_report(*given)
        for descriptor in given:
            os.close(descriptor)


def _fork_and_report(descriptor, *pipes):
    """Returns only in the child. Its id stays taken until the test has no more use for it."""
    with socket.socket(fileno=descriptor) as replies:
        if not (child := os.fork()):
            return pipes
        for pipe in pipes:
            os.close(pipe)
        with suppress(OSError):  # The test may have left.
            replies.send(b"%d" % child)
            end = os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)
            replies.send(b"%d" % (end.si_status * (1 if end.si_code == os.CLD_EXITED else -1)))
            replies.recv(1)
    os.waitpid(child, 0)
    os._exit(0)


def _main():
    with socket.socket(fileno=os.dup(0)) as channel:
        with Path(os.devnull).open("r+") as nothing:
            os.dup2(nothing.fileno(), 0)
        gc.disable()
        exec(sys.argv[1], {})
        gc.freeze()
        gc.enable()
        request, pipes = _serve(channel)
    for standard, pipe in enumerate(pipes, start=1):
        os.dup2(pipe, standard)
        os.close(pipe)
    os.chdir(request["cwd"])
    os.environ.update(request["env"])
    program, *arguments = request["words"]
    if program == "-c":
        code, *arguments = arguments
        sys.argv = [program, *arguments]
        exec(code, {"__name__": "__main__"})
    else:
        sys.argv = [program, *arguments]
        sys.path.insert(0, str(Path(program).parent))
        runpy.run_path(program, run_name="__main__")


if __name__ == "__main__":
    _main()
