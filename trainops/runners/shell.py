"""The shell's variables, which a job inherits when it runs on this machine outside a container.

Those that the job's code names are part of what a run does. A difference in another only gets a
warning, since every terminal has some of its own.
"""

import hashlib
import os
import re
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from trainops.config.job import Job
from trainops.errors import Finding, listing
from trainops.images.code import code_files
from trainops.plan import Plan
from trainops.runs.redaction import is_secret_name
from trainops.runs.settings import is_secret
from trainops_supervisor import folder, state

FILE_NAME = "shell.json"
OF_THE_SESSION = re.compile(
    r"_.*|.*_(PID|SOCK|SOCKET|SESSION|SESSION_ID|ADDRESS)|(?i:\w+_proxy)|PATH|(OLD)?PWD|SHLVL|SHELL"
    r"|HOME|USER|LOGNAME|MAIL|HOSTNAME|LANG|LANGUAGE|LINES|COLUMNS|DISPLAY|STY|WINDOW(ID)?|PS\d"
    r"|TMPDIR|EDITOR|PAGER|LESS\w*|MFLAGS|MAKE\w+|INVOCATION_ID|JOURNAL_STREAM|PYTHON(PATH|HOME)"
    r"|TF_CONFIG|\w*TERM\w*|\w*COLORS?|(SSH|SUDO|XDG|LC|TMUX|VSCODE|GIT|GPG|WAYLAND|SYSTEMD|CONDA"
    r"|VIRTUAL_ENV|PYENV|TRAINOPS|ANSIBLE|INVOKE|BASH|ZSH|CI|GITHUB|RUNNER)(_.*)?"
)
"""These say where a command was typed, or never reach the job."""
QUOTED_OR_EXPANDED = re.compile(rb"""["']([A-Za-z_]\w*)\\?["']|(?:\$\{?|env:)([A-Za-z_]\w*)""")
NUMBER = re.compile(r"(?i)true|false|[-+]?\d{0,10}\.?\d{1,6}(e[-+]?\d+)?")
"""Only such a value is stored as it is. Any other might be a secret."""
OTHER_HUB_CACHES = (
    "TRANSFORMERS_CACHE",
    "PYTORCH_TRANSFORMERS_CACHE",
    "SENTENCE_TRANSFORMERS_HOME",
)
SEARCHED_BYTES = 1 << 20
SHORTEST_SECRET = 8
MOST_LISTED = 8


class Shell:
    def __init__(self, job: Job, inventory_secrets: list[str], resumed: Path | None) -> None:
        """`resumed` is the folder of the run that is being resumed."""
        self.job = job
        self._secret = sorted(
            name
            for name, value in os.environ.items()
            if value in inventory_secrets
            or name in (job.spec.secrets or ())
            or _looks_secret(name, value)
        )
        self.restored = {
            name: mark.removeprefix("=")
            for name, mark in ((resumed and _read(resumed)) or {}).items()
            if mark.startswith("=") and name not in os.environ and name not in job.spec.env
        }
        """The numbers that the resumed run had, and this shell lacks."""

    def save(self, run_dir: Path) -> None:
        folder.write(str(run_dir / FILE_NAME), {"format": 1, "variables": self._marks})

    def is_same(self, run_dir: Path) -> bool:
        """Whether that run has the same values of the variables that the job names."""
        return self._named.isdisjoint(self._differences(run_dir))

    def warnings(self, run_dir: Path, consequence: str) -> list[Finding]:
        if not (names := self._differences(run_dir)):
            return []
        names.sort(key=lambda name: name not in self._named)
        if len(names) > MOST_LISTED:
            names[MOST_LISTED - 1 :] = [f"{len(names) - MOST_LISTED + 1} more"]
        problem = (
            f"it began in a shell that differs from this one in {listing(names)}, {consequence}"
        )
        remedy = (
            f"If that matters, put it under env in job.yml, or pass --set env.{names[0]}=VALUE."
        )
        return [Finding(run_dir.name, problem, remedy, "warning")]

    def applied_to(self, plan: Plan) -> Plan:
        """A job that has `secrets` inherits no others. For any other job, they are masked."""
        own = self.job.spec.secrets
        withheld = [] if own is None else [name for name in self._secret if name not in own]
        if self.job.hub_inputs:
            withheld += [name for name in OTHER_HUB_CACHES if name in os.environ]
        secrets = self._secret if own is None else own
        return replace(plan, env=self.restored | plan.env, secrets=secrets, withheld=withheld)

    def _differences(self, run_dir: Path) -> list[str]:
        if (then := _read(run_dir)) is None:  # An older trainops made it.
            return []
        return sorted({name for name, _ in then.items() ^ self._marks.items()})

    @cached_property
    def _marks(self) -> dict[str, str]:
        """A number itself, or else a checksum that is too short to tell what the value was."""
        marks = {}
        for name, value in (self.restored | dict(os.environ)).items():
            if not (OF_THE_SESSION.fullmatch(name) or name in self._secret or is_secret(name)):
                is_plain = (
                    name in self._named and NUMBER.fullmatch(value) and not is_secret_name(name)
                )
                checksum = hashlib.sha256(os.fsencode(f"{name}={value}")).hexdigest()[:5]
                marks[name] = f"={value}" if is_plain else checksum
        return marks

    @cached_property
    def _named(self) -> set[str]:
        """The words that the job's files and settings have in quotes, or after a `$`."""
        texts = [self.job.spec.model_dump_json().encode()]
        for name in code_files(self.job):
            with suppress(OSError), (self.job.folder / name).open("rb") as file:
                texts.append(file.read(SEARCHED_BYTES))
        found = (pair for text in texts for pair in QUOTED_OR_EXPANDED.findall(text))
        return {(quoted or expanded).decode() for quoted, expanded in found} - {*self.job.spec.env}


def _looks_secret(name: str, value: str) -> bool:
    """Not SORT_KEY=accuracy: masking that word would take a metric from the log."""
    is_a_word = re.fullmatch(r"[a-z_./-]+|/.*", value)
    return len(value) >= SHORTEST_SECRET and (
        (is_secret(name) and value[0] != "/") or (is_secret_name(name) and not is_a_word)
    )


def _read(run_dir: Path) -> dict[str, str] | None:
    saved = state.read(str(run_dir / FILE_NAME)) or {}
    marks = saved.get("variables")
    is_whole = isinstance(marks, dict) and all(isinstance(mark, str) for mark in marks.values())
    return marks if saved.get("format") == 1 and is_whole else None
