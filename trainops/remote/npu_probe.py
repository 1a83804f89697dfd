"""Run npu_probe.sh on Ascend hosts in parallel, with one SSH call each."""

import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

from trainops.ascend.output import last_line
from trainops.config.environment import Environment
from trainops.errors import InputError
from trainops.remote.ssh import Ssh

T = TypeVar("T")
ANSWER = re.compile("\x1e([^\x1f]*)\x1f([^\x1f]*)\x1f(\\d+)\n")
TIMED_OUT = 124


@dataclass(frozen=True)
class ProbeOutput:
    text: str
    status: int


def ask(ssh: Ssh, mode: Literal["survey", "ping"], pairs: str = "") -> dict[str, ProbeOutput]:
    script = ("sh", "-c", Path(__file__).with_suffix(".sh").read_text(), "npu_probe")
    # A failed try with no password would count towards locking the account.
    as_root, stdin = ssh.as_root(script) if ssh.sudo_password else (("sudo", "-n", *script), b"")
    done = ssh.attempt(*script, mode, pairs, *as_root, stdin=stdin)
    found = ANSWER.findall(done.stdout.decode(errors="replace").replace("\r\n", "\n"))
    if done.returncode or not found:
        said = last_line((done.stderr or done.stdout).decode(errors="replace"))
        remedy = "Check that ansible_user can log in there and run sh."
        raise InputError.at(ssh.host, f"could not be asked about its cards: {said}", remedy)
    return {
        name: ProbeOutput("no answer in time" if int(status) == TIMED_OUT else text, int(status))
        for name, text, status in found
    }


def on_each(
    environment: Environment, hosts: Iterable[str], work: Callable[[Ssh], T]
) -> dict[str, T | InputError]:
    """Call `work` for each host in parallel. Return each host's result or its error."""

    def attempt(ssh: Ssh | InputError) -> T | InputError:
        try:
            return ssh if isinstance(ssh, InputError) else work(ssh)
        except InputError as error:
            return error

    # Ansible makes no promise about threads, so variables are resolved first.
    connections: dict[str, Ssh | InputError] = {}
    for host in hosts:
        try:
            connections[host] = Ssh.to(environment, host)
        except InputError as error:
            connections[host] = error
    with ThreadPoolExecutor(max_workers=64) as pool:
        return dict(zip(connections, pool.map(attempt, connections.values()), strict=True))
