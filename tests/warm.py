"""`invoke`, forked from a process that has already imported Ansible and pydantic.

Those imports are most of a short command's second, and the tests run hundreds of commands. Each
still gets a process, pipes and an exit of its own. Run as a program, this file is the server.
"""

import gc
import importlib
import json
import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

IMPORTED = (
    "invoke.main",
    "trainops.cli.terminal",
    "trainops.config.inventory",
    "trainops.operations.deploy_here",
    "trainops.operations.deploy_over_ssh",
    "trainops.operations.finding",
)
# Nothing reads these while it is imported. Ansible does read others then.
MAY_DIFFER = ("TRAINOPS_HOME", "PYTEST_CURRENT_TEST")


class Warm:
    def __init__(self, cwd):
        self._cwd, self._env = cwd, dict(os.environ)
        self._server = self._channel = None

    def suits(self, env):
        differing = {name for name, _ in env.items() ^ self._env.items()}
        return differing <= set(MAY_DIFFER)

    def run(self, command, env):
        """As subprocess.run, with no input and the output captured as text."""
        if not self._server:
            self._start()
        readers, writers = zip(os.pipe(), os.pipe(), strict=True)
        request = {"command": command, "env": {n: env[n] for n in MAY_DIFFER if n in env}}
        try:
            socket.send_fds(self._channel, [json.dumps(request).encode()], writers)
        finally:
            for writer in writers:
                os.close(writer)
        with ThreadPoolExecutor() as pool:
            outputs = pool.map(_read, readers)
            status = self._channel.recv(16)
            assert status, "the warm server has ended"
            return subprocess.CompletedProcess(command, int(status), *outputs)

    def close(self):
        if self._server:
            self._channel.close()
            self._server.wait()

    def _start(self):
        self._channel, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            self._server = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                cwd=self._cwd,
                env=self._env,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
            )


def _read(descriptor):
    with os.fdopen(descriptor) as pipe:
        return pipe.read()


def _serve(channel):
    """Returns only in a child, with that child's request and pipes."""
    while True:
        request, pipes, *_ = socket.recv_fds(channel, 2**18, 2)
        if not request:
            sys.exit()
        if not (child := os.fork()):
            return json.loads(request), pipes
        for pipe in pipes:
            os.close(pipe)
        channel.send(b"%d" % os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))


def _main():
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    gc.disable()
    for module in IMPORTED:
        importlib.import_module(module)
    # Ansible loads its plugins with the first inventory.
    sys.modules["trainops.config.inventory"].Inventory(Path("inventory/local").absolute())
    gc.freeze()
    gc.enable()
    with socket.socket(fileno=int(sys.argv[1])) as channel:
        request, pipes = _serve(channel)
    for standard, pipe in enumerate(pipes, start=1):
        os.dup2(pipe, standard)
        os.close(pipe)
    os.environ |= request["env"]
    sys.argv = request["command"]
    sys.modules["invoke.main"].program.run()


if __name__ == "__main__":
    _main()
