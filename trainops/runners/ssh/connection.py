"""One host, as the runner talks to it: requests to an agent there, and files both ways."""

import json
import subprocess
import tarfile
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from importlib import resources
from pathlib import Path
from typing import IO, Any

from trainops.config.pool import Pool
from trainops.errors import ConnectionLost, Finding, InputError, StageError
from trainops.remote import archives
from trainops.remote.ssh import SSH_FAILED, Ssh

MODULES = ("__init__", "folder", "catalog", "tree", "claims", "agent", "host_agent")
LOADER = """\
import json, sys, types
for name, source in json.loads(sys.stdin.buffer.readline()):
    sys.modules[name] = module = types.ModuleType(name)
    exec(compile(source, name, "exec"), module.__dict__)
print("trainops is here", flush=True)
module.serve()
"""
GREETING = b"trainops is here\n"
UNPACK = 'mkdir -p -- "$0" && exec tar -x --no-same-owner -f - -C "$0"'


@dataclass(frozen=True)
class Facts:
    work_dir: str
    python: str
    machine: str
    user: str
    """UID:GID."""
    groups: list[int]
    has_cards: bool
    mpirun: str | None
    ssh_config: str | None
    """For reaching the other hosts, if the role open_mpi has written one."""
    subnet: str | None


class Connection:
    def __init__(self, pool: Pool, host: str, work_dir: str) -> None:
        self.host = host
        self.address = pool.address_of(host)
        self.ssh = Ssh.to(pool.environment, host)
        python = pool.variable(host, "ansible_python_interpreter")
        self._python = python if python.startswith("/") else "python3"
        self._work_dir = work_dir
        self._agent: subprocess.Popen[bytes] | None = None
        self._errors: IO[bytes] | None = None
        self._has_answered = False

    @cached_property
    def facts(self) -> Facts:
        return Facts(**self.ask("describe", work_dir=self._work_dir, address=self.address))

    def ask(self, do: str, **request: object) -> dict[str, Any]:
        agent = self._agent or self._connect()
        assert agent.stdin is not None
        assert agent.stdout is not None
        try:
            agent.stdin.write(json.dumps({"do": do, **request}).encode() + b"\n")
            agent.stdin.flush()
            reply = dict(json.loads(agent.stdout.readline()))
        except (OSError, ValueError) as error:
            raise self._failure() from error
        except KeyboardInterrupt:  # The reply would be taken for the next request's.
            self.close()
            raise
        if "error" in reply:
            raise StageError.at(self.host, reply["error"], "Mend that on the host, and try again.")
        return reply

    def find(self, *patterns: str) -> dict[str, dict[str, str]]:
        """For each pattern, its matches, and where each of them really is."""
        return dict(self.ask("find", patterns=patterns)["matches"])

    def upload(self, files: Mapping[str, Path], folder: str) -> None:
        """Links are sent as what they point to."""
        with (
            self.sending(folder) as stream,
            suppress(BrokenPipeError),
            tarfile.open(fileobj=stream, mode="w|", dereference=True) as tar,
        ):
            for name, path in files.items():
                tar.add(path, name)

    @contextmanager
    def sending(self, folder: str) -> Iterator[IO[bytes]]:
        """What is written to the stream is unpacked there."""
        with self._run("sh", "-c", UNPACK, folder) as (tar, _):
            assert tar.stdin is not None
            yield tar.stdin

    def download(self, folder: str, target: Path) -> None:
        with self._run("tar", "-c", "-f", "-", "-C", folder, ".") as (tar, broken):
            try:
                archives.unpack(tar.stdout, target)
            except tarfile.TarError as error:
                broken.append(str(error))

    def python(self, folder: str, *words: str) -> "subprocess.Popen[bytes]":
        """Run the host's Python in a folder."""
        return self._start(("sh", "-c", 'cd "$0" && exec "$@"', folder, self._python, *words), None)

    def close(self) -> None:
        """The agent's locks go with it."""
        agent, errors, self._agent, self._errors = self._agent, self._errors, None, None
        if agent:
            with suppress(OSError, subprocess.TimeoutExpired):
                agent.communicate(timeout=1)
            agent.kill()
            agent.wait()
        if errors:
            errors.close()

    @contextmanager
    def _run(self, *words: str) -> Iterator[tuple["subprocess.Popen[bytes]", list[str]]]:
        broken: list[str] = []
        with tempfile.TemporaryFile() as errors, self._start(words, errors) as process:
            yield process, broken
            process.communicate()
            errors.seek(0)
            said = errors.read().decode(errors="replace").strip().splitlines()[:1] or broken
        if process.returncode != 0 or broken:
            problem = f"files could not be copied: {''.join(said)}"
            raise StageError.at(self.host, problem, "Check its disk and network, and try again.")

    def _start(self, words: tuple[str, ...], errors: IO[bytes] | None) -> "subprocess.Popen[bytes]":
        pipe = subprocess.PIPE
        command, env = self.ssh.command(*words), self.ssh.env
        return subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, stderr=errors)

    def _connect(self) -> "subprocess.Popen[bytes]":
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115  `close` closes it.
        agent = self._agent = self._start((self._python, "-I", "-c", LOADER), self._errors)
        assert agent.stdin is not None
        assert agent.stdout is not None
        with suppress(OSError):
            agent.stdin.write(_sources())
            agent.stdin.flush()
            # A login script may print first.
            if any(line.endswith(GREETING) for line in agent.stdout):
                self._has_answered = True
                return agent
        raise self._failure()

    def _failure(self) -> InputError | ConnectionLost:
        assert self._agent is not None
        assert self._errors is not None
        with suppress(subprocess.TimeoutExpired):
            self._agent.wait(1)
        status = self._agent.returncode
        self._errors.seek(0)
        said = self._errors.read()
        self.close()
        finding = self.ssh.unreachable(said or b"the connection ended")
        if self._has_answered:
            return ConnectionLost(finding)
        if status != SSH_FAILED:
            problem = f"cannot run {self._python}: {finding.problem.partition(': ')[2]}"
            remedy = "Install Python 3.6 or later, or set ansible_python_interpreter."
            finding = Finding(self.host, problem, remedy)
        return InputError(finding)


def _sources() -> bytes:
    package = resources.files("trainops_supervisor")
    modules = [
        (
            f"trainops_supervisor.{name}".removesuffix(".__init__"),
            (package / f"{name}.py").read_text(),
        )
        for name in MODULES
    ]
    return json.dumps(modules).encode() + b"\n"
