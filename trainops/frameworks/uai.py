"""The folder contract of UCloud AI Train: five flags that are set for a script, never by a user."""

import re
from collections.abc import Iterator
from itertools import takewhile

from trainops.config.job import Job
from trainops.config.text import read_text
from trainops.errors import Finding
from trainops.paths import shown
from trainops.plan import Layout

REMEDIES = {
    "work_dir": "It is always the folder of the code.",
    "data_dir": "Name the data under `inputs`, and it will be in that folder.",
    "output_dir": "Each run has its own, and `invoke fetch` copies it here.",
    "log_dir": "It is always the output folder.",
    "num_gpus": "Ask for GPUs with `resources: {gpu: N}`.",
}
FLAG = re.compile(r"(?s)\s*(?P<dashes>--?)(?P<name>[\w-]+)(?:[=\s](?P<value>.*))?")
ANYWHERE = Layout("RUN", "python", "CODE", "DATA", "OUTPUT", {})


def with_fixed_flags(command: list[str], layout: Layout, gpus: int) -> list[str]:
    """Add the five flags last, where they override others, but before any `--`."""
    values = (layout.code_dir, layout.data_dir, layout.output_dir, layout.output_dir, gpus)
    flags = [f"--{name}={value}" for name, value in zip(REMEDIES, values, strict=True)]
    end = command.index("--") if "--" in command else len(command)
    return [*command[:end], *flags, *command[end:]]


def check_arguments(job: Job) -> list[Finding]:
    if not job.uses_uai:
        return []
    findings = []
    for where, flag in _flags(job):
        if fixed := _fixed_name(job, flag):
            written = flag["dashes"] + flag["name"]
            problem = (
                f"{written} would override {fixed}, which is fixed for code that uses uaitrain"
            )
            findings.append(Finding(where, problem, f"Remove it. {REMEDIES[fixed]}"))
    return findings


def _flags(job: Job) -> Iterator[tuple[str, re.Match[str]]]:
    """Each flag that the script would get from the user, with its place."""
    keys = range(len(job.args)) if isinstance(job.args, list) else job.args
    words = [
        # A word of the entry may be a whole command for a shell.
        *((job.where("entry", n), w) for n, text in enumerate(job.entry) for w in text.split()),
        *zip((job.where("args", key) for key in keys), job.arguments(ANYWHERE), strict=True),
    ]
    words = list(takewhile(lambda pair: pair[1] != "--", words))
    files = set()
    while words:
        where, word = words.pop(0)
        if not (flag := FLAG.fullmatch(word)):
            continue
        yield where, flag
        if flag["name"] == "flagfile":  # absl reads more flags from it, one a line.
            file = job.folder / (flag["value"] or (words[0][1] if words else ""))
            if file.is_file() and file not in files:
                files.add(file)
                lines = enumerate(read_text(file).splitlines(), start=1)
                words += [(f"{shown(file)}:{number}", line) for number, line in lines]


def _fixed_name(job: Job, flag: re.Match[str]) -> str | None:
    name = flag["name"].lower().replace("-", "_")
    if name in REMEDIES:
        return name
    # argparse takes --output for --output_dir, unless the script has an --output of its own.
    longer = next((fixed for fixed in REMEDIES if fixed.startswith(flag["name"])), None)
    return longer if longer and flag["dashes"] == "--" and not _defines(job, flag["name"]) else None


def _defines(job: Job, name: str) -> bool:
    quoted = re.compile(rf"""["'](--)?{name}["']""".encode())
    scripts = (path for path in job.folder.rglob("*.py") if path.is_file())
    return any(quoted.search(path.read_bytes()) for path in scripts)
