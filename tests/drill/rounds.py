"""A round is one edit of the job, deployed under a few faults and repeated until it succeeds."""

import json
import shutil
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

from tests.conftest import wait_for
from tests.drill.colleague import Colleague
from tests.drill.command import Command, is_explained
from tests.drill.faults import MOMENTS
from tests.drill.witness import Witness
from trainops.lab import layout

FAULTS_A_ROUND = 5
# Once all is well again: one may join a run that is already doomed, and the next resumes it.
COMMANDS_TO_RECOVER = 3


class Round:
    def __init__(self, site, witness, number, colleague):
        self.site, self.colleague, lab = site, colleague, site.lab
        self.lab, self.witness, self.is_named = lab, witness, number % 2 == 0
        job = lab.folder / witness.name
        shutil.copytree(Path(__file__).with_name("job"), job)
        (job / "round.txt").write_text(witness.name)
        (job / "seats.txt").write_text(f"{site.nas_there}/drill/{witness.name}")
        self.retries = 0 if number % 3 == 0 else 2
        options = ["--name", witness.name] if self.is_named else []
        options += ["--set", f"retries={self.retries}"]
        options += ["--wait"] if number % 4 == 1 else []
        print(f"Round {number}: deploy", *options, flush=True)
        self.command = Command(site, ["deploy", "--job", job, *options])

    def play(self, faults):
        """Returns those whose moment went by during another."""
        waiting = sorted(faults, key=lambda fault: MOMENTS.index(fault.moment))
        failures = 0
        while True:
            for fault in list(waiting):
                if self.command.reach(fault.moment, fault.delay):
                    self._suffer(fault)
                    waiting.remove(fault)
                    failures = 0
            if self._has_succeeded():
                self.witness.audit(self.is_named)
                return waiting
            if (failures := failures + 1) > COMMANDS_TO_RECOVER:
                self.witness.require(False, "no recovery", f"see {self.command.log}")
                return waiting
            self._repeat()

    def _suffer(self, fault):
        print(f"  during {MOMENTS[self.command.passed - 1]}: {fault}", flush=True)
        with (
            self.witness.watching(fault),
            self.colleague.looking(fault, self.witness) as look_away,
            fault.under(self.command),
        ):
            time.sleep(fault.seconds)
            look_away()
        if fault.kind == "SIGKILL":
            self.command.process.wait()

    def _has_succeeded(self):
        status, said = self.command.finish()
        is_clear = is_explained(self.command.log.read_text())
        self.witness.require(is_clear, "unexplained error", f"see {self.command.log}")
        if status == 0:
            self.witness.hear_success(said)
        elif said.get("state") == "failed":
            self.witness.hear_failure(said, self.retries, self.command.log)
        causes = [f["problem"] for f in said.get("findings", []) if f["severity"] == "error"]
        outcome = causes[0] if causes else said.get("reason") or said.get("state") or "killed"
        print(f"    {self.command.words[0]} exited {status}: {outcome[:150]}", flush=True)
        return status == 0

    def _repeat(self):
        """As the message advises: a run that failed is resumed, and all else is run again."""
        _, said = self.command.finish()
        has_ended = said.get("state") in ("failed", "stopped")
        words = ["resume", said["id"]] if has_ended else self.command.words
        self.command = Command(self.site, words)


def drill(site, faults):
    """Returns the broken promises."""
    waiting, broken, number = list(faults), [], 0
    lab = site.lab
    colleague = Colleague(lab.folder / "colleague", site.env)
    with _own_disk(lab):
        while waiting:
            number += 1
            assert number <= 3 * len(faults), f"no deploy lasts until {waiting[0]}"
            with Witness(site, f"drill-{uuid4().hex[:6]}") as witness:
                late = Round(site, witness, number, colleague).play(waiting[:FAULTS_A_ROUND])
            waiting = late + waiting[FAULTS_A_ROUND:]
            broken += witness.broken
            for line in witness.broken:
                print(f"  BROKEN {line}", flush=True)
        print(f"The second user looked {colleague.count} times.", flush=True)
        return broken + _unreadable_records(site) + _left_running(site)


@contextmanager
def _own_disk(lab):
    """TRAINOPS_HOME, on a file system that can be filled."""
    lab.home = lab.folder / "disk"
    lab.home.mkdir(exist_ok=True)
    lab.env["TRAINOPS_HOME"] = str(lab.home)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1g", "drill", lab.home], check=True)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", lab.home], check=True)


def _unreadable_records(site):
    listed = site.lab("runs", "--env", site.env, "--limit", "0", "--json")
    own = [run for run in json.loads(listed.stdout) if run["runner"] == site.runner]
    is_whole = len(own) == len(site.records()) and not listed.stderr
    return [] if is_whole else [f"unreadable record: {listed.stderr}"]


def _left_running(site):
    """A window's pod and ssh's shared connections end by themselves, a minute after their use."""
    lab = site.lab

    def left():
        here = [Path(f"/proc/{pid}/cmdline").read_text() for pid in lab.processes()]
        pattern = "'[t]rainops_s|[t]rain.py'"
        there = [lab.on(host, f"pgrep -fa {pattern} | cut -c-99") for host in layout.HOSTS]
        return list(filter(None, [*here, *site.active_pods(), *there]))

    def is_clear():
        time.sleep(1)
        with suppress(FileNotFoundError):
            return not left()

    with suppress(AssertionError):
        wait_for(is_clear, seconds=150)
    return [f"left running: {what}" for what in left()]
