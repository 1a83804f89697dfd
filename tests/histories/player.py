"""Plays a history against real supervisors, and compares each verdict with the model's."""

import compileall
import contextlib
import hashlib
import io
import json
import math
import os
import re
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

from tests.histories.generator import INTERRUPTED, simpler
from tests.histories.model import ANY, Model, loss_of
from trainops.frameworks import PROGRESS
from trainops.plan import Expectation, Plan, Replica, Upload
from trainops_supervisor import agent, folder, output
from trainops_supervisor.judge import evidence

RUNTIME = Path(__file__).parents[2] / "runtime"
JOB = Path(__file__).with_name("job.sh")
REPLICA = "worker-0"
AT_ONCE = 8
PATIENCE_SECONDS = 120
ABSURD = '{"attempt": -1e99, "phase": 7, "state": [], "metrics": 3, "attempts": 1, "files": [0]}'
EARLIER_EVIDENCE = re.compile(r"did not write model\.|an earlier attempt's")


class Broken(Exception):
    """The supervisor crashed, hung or ended too soon."""


@dataclass
class Result:
    history: object
    codes: list[str] = field(default_factory=list)
    """Of each launch that was played."""
    mismatches: list[tuple[str, str]] = field(default_factory=list)
    """The kind of each, and its description."""

    @property
    def kinds(self):
        return {kind for kind, _ in self.mismatches}

    def __str__(self):
        lines = [f"{kind}: {text}" for kind, text in self.mismatches]
        replay = f"  python -m tests.histories --replay '{self.history.as_text()}'"
        return "\n".join([*lines, replay])


class Player:
    """Has a compiled copy of the runtime, which starts sooner and does not change meanwhile."""

    def __init__(self, scratch, runtime=RUNTIME):
        self.scratch, self.runtime = scratch, scratch / "runtime"
        shutil.copytree(runtime, self.runtime, ignore=shutil.ignore_patterns("__pycache__"))
        compileall.compile_dir(self.runtime, quiet=1)

    def play(self, history):
        with tempfile.TemporaryDirectory(dir=self.scratch) as root:
            return Game(history, Path(root), self.runtime).play()

    def play_all(self, histories):
        pool = ThreadPoolExecutor(AT_ONCE)
        try:
            yield from pool.map(self.play, histories)
        finally:
            pool.shutdown(cancel_futures=True)

    def shrink(self, result, kind):
        """Return the result of the simplest history found that has this kind of mismatch."""
        while True:
            with contextlib.closing(self.play_all(simpler(result.history))) as results:
                smaller = next((each for each in results if kind in each.kinds), None)
            if smaller is None:
                return result
            result = smaller


class Game:
    """Stands in for `resume`, for the keeper and for bad luck, through one history."""

    def __init__(self, history, root, runtime):
        self.history, self.root, self.runtime = history, root, runtime
        self.orders, self.latest = root / "orders", root / "latest/job"
        self.orders.mkdir()
        self.launch = folder.Launch(str(root / "runs/r1"), 1)
        self.output.mkdir(parents=True)
        self.supervisor = None
        self.attempts = 0
        self.damaged = []
        """The files that a supervisor has yet to come across."""
        self.best = None
        """The output of the last run that succeeded, and its digests at the time."""

    @property
    def output(self):
        return Path(self.launch.run_dir, "output")

    def play(self):
        model, result, earlier = Model(), Result(self.history), {}
        for number, launch in enumerate(self.history.launches, 1):
            truth = model.launch(launch)
            try:
                verdict = self._launch(launch, earlier)
            except Broken as error:
                result.mismatches.append(("no verdict", f"launch {number}: {error}"))
                break
            finally:
                self._end_supervisor()
            code = (verdict["failure"] or {"code": "succeeded"})["code"]
            result.codes.append(code)
            found = [*compare(truth, launch, code, verdict), *self._check_files(code, verdict)]
            result.mismatches += [(kind, f"launch {number}: {text}") for kind, text in found]
            if code not in truth.codes:
                break
            self._damage(launch.attempts[-1] if code != "succeeded" else None, is_replaced=False)
            earlier = self._resume(code, verdict)
            if code == "succeeded":
                model.copy()
        return result

    def _resume(self, code, verdict):
        """Go on to the next launch, and return its plan's `earlier`."""
        before, source = self.launch, self.output
        if code == "succeeded":
            self.launch = folder.Launch(str(self.root / f"runs/r{self.attempts + 1}"), 1)
            agent.copy_folder(str(source), str(self.output))
            return evidence.copied_from(source.parent.name)
        self.launch = folder.Launch(before.run_dir, before.number + 1)
        models = verdict.get("models", [])
        return evidence.earlier_launch(before.number, code, models, verdict["metrics"])

    def _launch(self, launch, earlier):
        first = self.attempts + 1
        (self.orders / "next").write_text(f"{first}\n")
        for attempt in launch.attempts:
            self.attempts += 1
            self._instruct(self.attempts, attempt, launch.is_watched(attempt))
        folder.write(self.launch.plan, replace(self._plan(launch), earlier=earlier).as_json())
        self._start_supervisor()
        for index, attempt in enumerate(launch.attempts):
            if attempt.ends in INTERRUPTED:
                self._interrupt(attempt, first + index, index + 1)
        if launch.attempts[-1].ends == "lose":
            metrics = self._report()["metrics"]
            return {"state": "failed", "failure": {"code": "lost"}, "metrics": metrics}
        self._wait(lambda: self.supervisor.poll() is not None, "it to end")
        verdict = folder.read(self.launch.verdict)
        if not verdict or self.supervisor.returncode != (3 if verdict["failure"] else 0):
            raise Broken(self._last_words())
        return verdict

    def _plan(self, launch):
        return Plan(
            [Replica("worker", 0, ["sh", str(JOB), str(self.orders)])],
            work_dir=str(self.orders),
            output_dir=str(self.output),
            env={"TRAINOPS_OUTPUT_DIR": str(self.output)},
            outputs=[["*" if self.history.has_glob else self.history.model]],
            metric_patterns=PROGRESS,
            expect=[Expectation("loss", "<=", 0.5)] if launch.expects else [],
            retries=launch.retries,
            stop_on_nan=launch.stop_on_nan,
            # With no account, the upload fails before it connects to anything.
            upload=Upload("s3://none/runs/r", 3600) if launch.upload_fails else None,
            latest=str(self.latest),
        )

    def _instruct(self, number, attempt, is_watched):
        # A NaN is logged in answer to SIGTERM, or else the watchdog might get there first.
        is_late = is_watched and attempt.ends in INTERRUPTED
        logs = loss_of(attempt.logs, number, False) if attempt.logs else ""
        reports = attempt.reports and json.dumps(loss_of(attempt.reports, number, True))
        (self.orders / f"{number}.sh").write_text(
            f"MODEL={self.history.model} WRITES={attempt.writes} REPORTS={reports}\n"
            f"LOGS={'' if is_late else logs} LOGS_LAST={logs if is_late else ''}\n"
            f"ENDS={attempt.ends}\n"
        )
        whole = weights(self.history.model, number)
        size = {"partial": len(whole) // 2, "empty": 0}.get(attempt.writes)
        (self.orders / f"{number}.weights").write_bytes(whole[:size])

    def _interrupt(self, attempt, number, number_in_launch):
        waiting = self.orders / f"{number}.waiting"
        # A supervisor that is killed knows only what it has written down.
        needs_loss = attempt.logs == "nan" and attempt.ends in ("kill", "lose")

        def is_ready():
            report = self._report() if waiting.exists() and waiting.read_text() else {}
            is_running = (report.get("attempt"), report.get("state")) == (
                number_in_launch,
                "running",
            )
            return is_running and (not needs_loss or report["lines"])

        self._wait(is_ready, f"attempt {number_in_launch}")
        if attempt.ends == "stop":
            agent.request_stop(self.launch.stop)
            return
        self.supervisor.send_signal(signal.SIGTERM if attempt.ends == "evict" else signal.SIGKILL)
        self._wait(lambda: self.supervisor.poll() is not None, "it to obey a signal")
        if attempt.ends != "evict":
            with contextlib.suppress(ProcessLookupError):
                os.killpg(int(waiting.read_text()), signal.SIGKILL)
        if attempt.ends != "lose":
            self._damage(attempt, is_replaced=True)
            self._start_supervisor()

    def _damage(self, attempt, is_replaced):
        if attempt and attempt.damages and is_replaced == (attempt.ends in ("evict", "kill")):
            name, how = attempt.damages.split()
            path = self.launch.report(REPLICA) if name == "report" else getattr(self.launch, name)
            Path(path).write_text(ABSURD if how == "absurd" else "")
            self.damaged.append(Path(path).name)

    def _start_supervisor(self):
        launch = self.launch
        command = [sys.executable, "-S", "-m", "trainops_supervisor", launch.run_dir]
        with (self.root / "stderr").open("wb") as errors:
            self.supervisor = subprocess.Popen(
                [*command, str(launch.number), REPLICA],
                cwd=self.runtime,
                env={"PATH": os.defpath, output.SECRETS_VARIABLE: str(self.root / "no-secrets")},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
            )

    def _end_supervisor(self):
        """SIGTERM comes first, so that it ends its job."""
        self.supervisor.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.supervisor.wait(PATIENCE_SECONDS)
        self.supervisor.kill()
        self.supervisor.wait()

    def _wait(self, is_over, what):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            has_ended = self.supervisor.poll() is not None
            if is_over():
                return
            if has_ended:
                raise Broken(f"before {what}, {self._last_words()}")
            if time.monotonic() > deadline:
                raise Broken(f"waited {PATIENCE_SECONDS} s for {what}")
            time.sleep(0.03)

    def _report(self):
        with contextlib.suppress(folder.Damaged):
            return folder.read(self.launch.report(REPLICA)) or {}
        return {}

    def _log(self):
        return Path(self.launch.log("supervisor")).read_text()

    def _last_words(self):
        lines = (self.root / "stderr").read_text().splitlines() or self._log().splitlines()
        return f"the supervisor exited with status {self.supervisor.returncode}: {lines[-1:]}"

    def _check_files(self, code, verdict):
        manifest = Path(self.launch.manifest)
        if code == "succeeded":
            self.best = (self.output.resolve(), digests(self.output))
            data = manifest.read_bytes() if manifest.exists() else b"{}"
            listed = json.loads(data).get("files", {})
            if {name: (f["size"], f["sha256"]) for name, f in listed.items()} != self.best[1]:
                yield "manifest", f"it lists {listed}, and the output holds {self.best[1]}"
            elif verdict["manifest"] != hashlib.sha256(data).hexdigest():
                yield "manifest", "its SHA-256 is not the verdict's"
        elif manifest.exists():
            yield "manifest", f"there is one after {code}"
        latest = (self.latest.resolve(), digests(self.latest)) if self.latest.is_symlink() else None
        if latest != self.best:
            yield "latest", f"it is {latest}, and should be {self.best}"
        for name in self.damaged if code != "lost" else ():
            if name not in json.dumps(verdict) + self._log():
                yield "unnamed damage", f"neither the verdict nor the log names {name}"
        self.damaged.clear()


def compare(truth, launch, code, verdict):
    """Yield the kind and the description of each way in which a verdict is not the true one."""
    state = code if code in ("succeeded", "stopped") else "failed"
    if code not in truth.codes or verdict["state"] != state:
        passed = ("succeeded", "upload_failed")
        kind = "false failure" if truth.codes.intersection(passed) else "wrong reason"
        reason = (verdict["failure"] or {}).get("reason")
        text = f"{code} ({reason}), and should be {' or '.join(sorted(truth.codes))}"
        yield "false success" if code in passed else kind, text
        return
    if code != "lost" and verdict["attempts"] != len(launch.attempts):
        yield "attempts", f"{verdict['attempts']}, and should be {len(launch.attempts)}"
    if code in ("missing_output", "nan_loss"):
        return
    loss = verdict["metrics"].get("loss")
    if truth.loss != ANY and _finite(loss) != _finite(truth.loss):
        yield "metric", f"{code} with loss {loss}, which should be {truth.loss}"
    warnings = verdict.get("warnings", [])
    if truth.warns not in (ANY, any(map(EARLIER_EVIDENCE.search, warnings))):
        yield "warning", f"{code} with {warnings}; earlier evidence: {truth.warns}"


def _finite(value):
    """A verdict has null for NaN."""
    return value if value is not None and math.isfinite(value) else None


def digests(top):
    contents = {path.name: path.read_bytes() for path in top.iterdir()}
    return {name: (len(data), hashlib.sha256(data).hexdigest()) for name, data in contents.items()}


def weights(name, number):
    """Every attempt's have the same size, as in real training, and other bytes."""
    data = struct.pack("<f", number) * 256
    if name.endswith(".safetensors"):
        header = json.dumps({"w": {"dtype": "F32", "shape": [256], "data_offsets": [0, 1024]}})
        return struct.pack("<Q", len(header)) + header.encode() + data
    if name.endswith(".pt"):
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w") as archive:
            archive.writestr(zipfile.ZipInfo("model/data.pkl"), b"\x80\x02}.")
            archive.writestr(zipfile.ZipInfo("model/data/0"), data)
        return buffer.getvalue()
    return b"opaque" + data
