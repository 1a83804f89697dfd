"""The connection to one SSH host: its agent, and files both ways."""

import subprocess
import tarfile
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import IO

from trainops.config.pool import Pool
from trainops.errors import ConnectionLost, Finding, InputError, StageError
from trainops.remote import archives
from trainops.remote.ssh import SSH_FAILED, Ssh
from trainops.runners.agent import LOADER, Agent, Process, sources
from trainops_supervisor import host_agent

HOST_MODULES = ("catalog", "tree", "claims", "hosts_file", "host_agent")
SERVE = LOADER + 'print("trainops is here", flush=True)\nmodule.serve()\n'
GREETING = b"trainops is here"
LOGIN_SECONDS = 180
UNPACK = 'mkdir -p -- "$0" && exec tar -x --no-same-owner -f - -C "$0"'


@dataclass(frozen=True)
class HostFacts:
    work_dir: str
    python: str
    machine: str
    user: str
    """UID:GID."""
    groups: list[int]
    has_ssh: bool
    ssh_config: str | None
    """The file for reaching the other hosts, if the role open_mpi has written one."""
    own_address: str
    """The address on one of its interfaces that its `ansible_host` leads to."""


def without_records(unreachable: Finding) -> Finding:
    """Add what it means that this host, of all hosts, is down."""
    remedy = (
        "It is the first training host and holds the run records, so nothing starts without it. "
        f"{unreachable.remedy} To go on meanwhile, list another host first: that one has the "
        "older records only if trainops_work_dir is shared."
    )
    return replace(unreachable, remedy=remedy)


class Connection(Agent):
    def __init__(self, pool: Pool, host: str, work_dir: str) -> None:
        super().__init__(host, pool.environment)
        self.address = pool.address_of(host)
        self.ssh = Ssh.to(pool.environment, host)
        python = pool.environment.inventory.variable(host, "ansible_python_interpreter")
        self._python = python if python.startswith("/") else "python3"
        self._work_dir = work_dir
        self._holds_records = host == pool.hosts[0] and len(pool.hosts) > 1
        self._errors: IO[bytes] | None = None
        self._has_answered = False

    @cached_property
    def facts(self) -> HostFacts:
        return HostFacts(**self.call(host_agent.describe, self._work_dir, self.address))

    @cached_property
    def storage(self) -> str:
        """An id that is the same on all the hosts that share the work folder."""
        return self.call(host_agent.filesystem_id, self.facts.work_dir)

    def release_cards(self) -> None:
        """A host that has gone has let go of them too."""
        with suppress(ConnectionLost):
            self.call(host_agent.release, host_agent.CARDS)

    def find(self, pattern: str) -> dict[str, str]:
        """Return the paths that a glob matches, each with its real path."""
        return self.call(host_agent.find, pattern)

    @contextmanager
    def unpacking(self, folder: str) -> Iterator[IO[bytes]]:
        with self._copying("sh", "-c", UNPACK, folder) as (tar, _):
            assert tar.stdin is not None
            yield tar.stdin

    def download(self, folder: str, target: Path) -> None:
        with self._copying("tar", "-c", "-f", "-", "-C", folder, ".") as (tar, problems):
            try:
                archives.unpack(tar.stdout, target)
            except tarfile.TarError as error:
                problems.append(str(error))

    def python(self, folder: str, *words: str) -> Process:
        """Start the host's Python in a folder, with pipes."""
        return self._start(("sh", "-c", 'cd "$0" && exec "$@"', folder, self._python, *words), None)

    def close(self) -> None:
        if self._server:  # Waiting for its end means that its locks are free when this returns.
            with suppress(OSError, subprocess.TimeoutExpired):
                self._server.communicate(timeout=1)
        super().close()
        if self._errors:
            self._errors.close()

    @contextmanager
    def _copying(self, *words: str) -> Iterator[tuple[Process, list[str]]]:
        problems: list[str] = []
        with tempfile.TemporaryFile() as errors, self._start(words, errors) as process:
            yield process, problems
            process.communicate()
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip().splitlines()[:1] or problems
        if process.returncode != 0 or problems:
            problem = f"files could not be copied: {''.join(said)}"
            raise StageError.at(self.name, problem, "Check its disk and network, and try again.")

    def _start(self, words: tuple[str, ...], errors: IO[bytes] | None) -> Process:
        pipe = subprocess.PIPE
        command, env = self.ssh.command(*words), self.ssh.env
        return subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=errors)

    def _connect(self) -> None:
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  `close` closes it.
        self._server = self._start((self._python, "-I", "-c", SERVE), self._errors)
        self._send(self._server, sources(*HOST_MODULES))
        while not self._read_line(LOGIN_SECONDS).endswith(GREETING):
            pass  # A login script may print first.
        self._has_answered = True

    def _lost(self) -> InputError | ConnectionLost:
        assert self._server is not None
        assert self._errors is not None
        with suppress(subprocess.TimeoutExpired):
            self._server.wait(1)
        status = self._server.returncode
        self._errors.seek(0)
        said = self._errors.read()
        self.close()
        finding = self.ssh.unreachable(said or b"the connection ended")
        if self._has_answered:
            return ConnectionLost(finding)
        if status != SSH_FAILED:
            problem = f"cannot run {self._python}: {finding.problem.partition(': ')[2]}"
            remedy = "Install Python 3.6 or later, or set ansible_python_interpreter."
            finding = Finding(self.name, problem, remedy)
        elif self._holds_records:
            finding = without_records(finding)
        return InputError(finding)
