"""The way into a replica on a host: ssh, and then `docker exec` if it has a container."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from trainops.errors import TrainopsError
from trainops.remote.ssh import Ssh
from trainops.runners.debugging import ENTER, Debugger, Replica
from trainops.runners.ssh.commands import container_name
from trainops.runners.ssh.connection import Connection
from trainops.runs.record import Record
from trainops_supervisor import enter

if TYPE_CHECKING:
    from trainops.runners.ssh.runner import SshRunner


class SshDebugger(Debugger):
    runner: "SshRunner"

    def replicas(self, record: Record) -> list[Replica]:
        """The record does not say which host has which replica, so each is asked."""
        run_dir = self.runner.store.run_dir(record.id)

        def on(host: Connection) -> list[Replica]:
            try:
                found = host.call(enter.interpreters, run_dir, record.launch)
            except TrainopsError as error:  # The other hosts can still be entered.
                self.unreached += error.findings
                return []
            replicas = []
            for name, python in found.items():
                start = [python, *ENTER, run_dir, str(record.launch), name]
                command = partial(_command, host.ssh, record, start)
                replicas.append(Replica(name, command, host.ssh.env))
            return replicas

        hosts = self.runner.hosts_of(record)
        return [each for found in self.runner.on_each(hosts, on).values() for each in found]


def _command(
    ssh: Ssh, record: Record, start: list[str], words: Sequence[str], has_terminal: bool
) -> list[str]:
    if record.in_docker:
        options = ["--interactive", "--tty", "--env=TERM"] if has_terminal else ["--interactive"]
        start = ["docker", "exec", *options, container_name(record), *start]
    program, *rest = ssh.command(*start, *words)
    if ssh.destination is None:
        return [program, *rest]
    return [program, "-t" if has_terminal else "-T", "-o", "LogLevel=ERROR", *rest]
