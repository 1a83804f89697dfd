"""Observes and stops runs on this machine.

A run is alive while some process holds the lock on its `alive` file: first `deploy`, then the
keeper and the supervisors, which inherit it. Unlike a pid, that cannot outlast a crash or a reboot.
"""

import shutil
from contextlib import suppress

from trainops.config.environment import Environment
from trainops.progress import Progress
from trainops.runners.api import Launcher, Options, Runner
from trainops.runners.capacity import Capacity
from trainops.runners.local.debugging import LocalDebugger
from trainops.runners.space import Space
from trainops.runs.record import Record, user
from trainops.runs.refresh import apply_progress, apply_verdict, end_without_verdict, note_full_disk
from trainops.runs.store import RunStore
from trainops.target import Target
from trainops_supervisor import agent, claims, folder, state, tree


class LocalRunner(Runner):
    name = "local"
    uses_trainers = True
    is_this_machine = True

    def __init__(self, environment: Environment, store: RunStore | None = None) -> None:
        super().__init__(environment)
        self._store = store or RunStore(self.home)

    @property
    def store(self) -> RunStore:
        return self._store

    def launcher(self, target: Target, progress: Progress, options: Options) -> Launcher:
        from trainops.accelerators import NVIDIA, reserved_for
        from trainops.accelerators.api import Policy
        from trainops.runners.local.gpus import GpuLauncher
        from trainops.runners.local.launcher import LocalLauncher

        kind = reserved_for(target.job, Policy.of(target.job, target.environment))
        return (GpuLauncher if kind is NVIDIA else LocalLauncher)(self, target, progress, options)

    def capacity(self) -> Capacity:
        from trainops.runners.local.gpus import capacity

        return capacity(self)

    def space(self) -> Space:
        from trainops.runners.local.space import LocalSpace

        return LocalSpace(self)

    def observe(self, record: Record, with_logs: bool = False) -> Record:
        """Return the run as it is now. It is final only when none of its processes is left."""
        if record.is_final:
            return self.reported(record)
        with self.store.locked():
            record = self.store.load(record.id)
            launch = self.store.launch(record)
            if claims.is_held(f"{launch.run_dir}/alive"):
                apply_progress(record, launch)
                note_full_disk(record, folder.is_full(launch.run_dir))
            elif not record.is_final:
                self._clean_up(record)
                apply_progress(record, launch)
                if not apply_verdict(record, launch):
                    end_without_verdict(record, launch)
                with suppress(OSError):  # On a full disk. The next look finds the same.
                    self.store.save(record)
        return self.reported(record)

    def stop(self, record: Record) -> Record:
        if not (record := self.observe(record)).is_final:
            agent.request_stop(self.store.launch(record).stop, user())
        while not (record := self.wait_for_stop(record, 15)).is_final:
            self._clean_up(record)
        return record

    def debugger(self) -> LocalDebugger:
        return LocalDebugger(self)

    def _clean_up(self, record: Record) -> None:
        """Remove the processes and secrets that a killed keeper left behind."""
        launch = self.store.launch(record)
        tree.kill_all(lambda: tree.marked(tree.MARK, launch.run_dir))
        if plan := state.read(launch.plan, {"secrets_dir": _is_secrets_dir}):
            shutil.rmtree(plan["secrets_dir"], ignore_errors=True)


def _is_secrets_dir(path: object) -> bool:
    return isinstance(path, str) and path.rpartition("/")[2].startswith("trainops-")
