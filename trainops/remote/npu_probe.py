"""Run npu_probe.sh on an Ascend host, with one SSH call."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from trainops.ascend.output import last_line
from trainops.errors import InputError
from trainops.remote.ssh import Ssh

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
