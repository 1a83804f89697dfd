"""The commands that start a run: ssh between its hosts, and a keeper, perhaps in a container."""

import csv
import io
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from trainops.runners.ssh.connection import HostFacts
from trainops.runs.record import Record

SECRETS_IN_CONTAINER = "/run/trainops"


@dataclass(frozen=True)
class Mount:
    source: str
    target: str = ""
    is_writable: bool = False

    def as_option(self) -> str:
        # Docker reads this as a row of CSV, so a path may hold commas and colons.
        fields = ["type=bind", f"src={self.source}", f"dst={self.target or self.source}"]
        if not self.is_writable:
            fields.append("readonly")
        row = io.StringIO()
        csv.writer(row, lineterminator="").writerow(fields)
        return f"--mount={row.getvalue()}"


@dataclass(frozen=True)
class Container:
    image: str
    mounts: list[Mount] = field(default_factory=list)
    run_mounts: list[Mount] = field(default_factory=list)
    """Folders that exist only once the run has been uploaded."""
    card_options: list[str] = field(default_factory=list)
    shm: int | None = None

    def command(self, facts: HostFacts, words: Sequence[str], *options: str) -> list[str]:
        """Return a `docker run` as the login user, so that what the job writes is theirs."""
        mounts = {mount.target or mount.source: mount for mount in self.mounts + self.run_mounts}
        return [
            *("docker", "run", "--rm", "--interactive", "--pull=never", "--network=host"),
            f"--shm-size={self.shm}" if self.shm else "--ipc=host",
            f"--user={facts.user}",
            *(f"--group-add={group}" for group in facts.groups),
            # An image may ask Ascend's Docker runtime for all of the cards.
            *("--env=ASCEND_VISIBLE_DEVICES=", "--env=HOME=/tmp", "--env=USER=trainops"),
            *self.card_options,
            *(mount.as_option() for mount in mounts.values()),
            *options,
            *(f"--entrypoint={words[0]}", self.image, *words[1:]),
        ]


@dataclass(frozen=True)
class Toolchain:
    """What a job's processes run in, on one host."""

    python: str
    container: Container | None = None
    scripts: Sequence[str] = ()
    """CANN's set_env.sh and the like."""
    search_paths: Mapping[str, list[str]] = field(default_factory=dict)
    """What to put in front of variables such as PATH."""

    def command(self, facts: HostFacts, words: Sequence[str], *options: str) -> list[str]:
        """Return a command that runs `words` in this toolchain. More may be appended."""
        lines = [f". {shlex.quote(script)} </dev/null" for script in self.scripts]
        lines += [
            f'export {name}={shlex.quote(":".join(folders))}"${{{name}:+:${name}}}"'
            for name, folders in self.search_paths.items()
            if folders
        ]
        # In a function, since set_env.sh reads arguments that are not meant for it.
        script = "prepare() {\n" + "\n".join([*lines, ":"]) + '\n}; prepare; exec "$0" "$@"'
        inside = ["bash" if self.scripts else "sh", "-c", script, *words]
        return self.container.command(facts, inside, *options) if self.container else inside

    def trial(self, facts: HostFacts) -> list[str]:
        """Return a command for the job's Python that needs no run folder and sources nothing."""
        container = self.container and replace(self.container, run_mounts=[])
        return replace(self, container=container, scripts=()).command(facts, [self.python])


def container_name(record: Record) -> str:
    return f"trainops-{record.id}-{record.launch}"


def secrets_dir(record: Record) -> str:
    """Return a folder in memory that no other launch of any run has."""
    return f"/dev/shm/trainops-{record.id}-{record.created:%H%M%S%f}-{record.launch}"


def keeper(toolchain: Toolchain, facts: HostFacts, runtime: str, name: str) -> list[str]:
    python = toolchain.python if toolchain.container else facts.python
    options = (
        f"--name={name}",
        f"--workdir={runtime}",
        f"--tmpfs={SECRETS_IN_CONTAINER}:mode=1777",
    )
    return toolchain.command(facts, [python, "-m", "trainops_supervisor.keeper"], *options)


def ssh(facts: HostFacts) -> list[str]:
    """Return the start of the command with which a host reaches the others."""
    return ["ssh", "-F", facts.ssh_config] if facts.ssh_config else ["ssh"]
