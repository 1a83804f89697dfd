"""The smallest whole runner. It keeps records in a dict, and a run ends when it is observed."""

from functools import cached_property
from pathlib import Path

from trainops.plan import Layout
from trainops.runners.api import RemoteLauncher, Runner
from trainops.runs.record import now
from trainops.runs.store import RunStore, parse


class Backend:
    """What a scheduler would hold: it outlasts each command."""

    records = {}  # noqa: RUF012
    plans = {}  # noqa: RUF012
    is_paused = False


class MemoryStore(RunStore):
    def save(self, record):
        Backend.records[record.id] = record.model_dump_json()
        return True

    def has(self, run_id):
        return run_id in Backend.records

    def load(self, run_id):
        return parse(Backend.records[run_id], run_id)

    def ids(self, job=None):
        return [
            run_id for run_id in reversed(Backend.records) if job in (None, self.load(run_id).job)
        ]

    def active_runs(self, fingerprint):
        records = self.records()
        return [r for r in records if not r.is_final and r.request.fingerprint == fingerprint]


class MemoryRunner(Runner):
    name = "memory"

    @cached_property
    def store(self):
        return MemoryStore(self.home)

    def launcher(self, target, progress, options):
        return MemoryLauncher(self, target, progress, options)

    def observe(self, record, with_logs=False):
        record = self.store.load(record.id)
        if record.state == "running" and not Backend.is_paused:
            record.end("succeeded", None, None, now())
            self.store.save(record)
        return record

    def stop(self, record):
        record.end("stopped", "stopped", "stopped on request", now())
        self.store.save(record)
        return record

    def download_code(self, record):
        return Path(record.request.job_home)

    def download_output(self, record):
        output = super().download_output(record)
        output.mkdir(parents=True, exist_ok=True)
        (output / "model").write_text(" ".join(Backend.plans[record.id].replicas[0].command))
        return output


class MemoryLauncher(RemoteLauncher):
    def playbooks(self):
        return []

    def check_room(self):
        return []

    def allocate(self, record, stage):
        stage.tell("there is always room")

    def prepare_image(self, record, stage):
        record.image = "memory"

    def stage_data(self, record, stage):
        stage.skip("no inputs")

    def plan(self, run_id):
        addresses = {role: ["node:1"] * count for role, count in self.job.replicas.items()}
        return self.target.plan(Layout(run_id, "python", "/code", "/data", "/output", addresses))

    def submit(self, record, plan):
        Backend.plans[record.id] = plan
        record.state = "running"
        self.runner.store.save(record)
        return record
