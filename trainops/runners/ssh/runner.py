"""Observes and stops runs on SSH hosts.

A run's folder is on its first host. The run is alive while some process there holds the lock on
its `alive` file: first the agent of `deploy`, then the coordinator and the supervisors.
"""

import glob
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from trainops import paths
from trainops.config.environment import Environment
from trainops.config.pool import Pool
from trainops.errors import InputError, TrainopsError
from trainops.progress import Progress
from trainops.runners.agent import AgentError, Caller
from trainops.runners.api import Launcher, Options, Runner
from trainops.runners.capacity import Capacity
from trainops.runners.remote_folder import RemoteFolder, download
from trainops.runners.reporting import mark_in_folder
from trainops.runners.space import Space
from trainops.runners.ssh import commands, draining
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.debugging import SshDebugger
from trainops.runners.ssh.records import HostStore
from trainops.runs.record import Record, user
from trainops.runs.refresh import apply_progress, apply_verdict, end_without_verdict, note_full_disk
from trainops.runs.restarts import note_wait_for_host
from trainops.target import Target
from trainops_supervisor import agent, folder, host_agent, state
from trainops_supervisor.folder import Json

PARALLEL = 32

T = TypeVar("T")


class SshRunner(Runner):
    name = "ssh"
    uses_trainers = True

    def __init__(self, environment: Environment) -> None:
        super().__init__(environment)
        self.pool, settings = Pool(environment), environment.settings
        self.is_this_machine = self.pool.is_this_machine
        self.uses_images = settings.trainops_docker and bool(settings.trainops_registry)
        self._connections: dict[str, Connection] = {}

    @cached_property
    def store(self) -> HostStore:
        return HostStore(self.home, self.connection(self.pool.hosts[0]))

    def launcher(self, target: Target, progress: Progress, options: Options) -> Launcher:
        from trainops.runners.ssh.launcher import SshLauncher

        return SshLauncher(self, target, progress, options)

    def connection(self, host: str) -> Connection:
        if host not in self._connections:
            if host not in (*self.pool.hosts, *self.environment.inventory.hosts):
                raise InputError.at(host, "is no longer in the inventory", "List it again.")
            usual = str(paths.home()) if self.is_this_machine else "~/trainops"
            work_dir = self.environment.settings.trainops_work_dir or usual
            self._connections[host] = Connection(self.pool, host, work_dir)
            self.cleanup.callback(self._connections[host].close)
        return self._connections[host]

    def on_each(self, hosts: Iterable[str], work: Callable[[Connection], T]) -> dict[str, T]:
        """Call `work` for each host in parallel, and return the results by host."""
        connections = {host: self.connection(host) for host in hosts}
        with ThreadPoolExecutor(PARALLEL) as threads:
            return dict(zip(connections, threads.map(work, connections.values()), strict=True))

    def one_per_filesystem(self, hosts: Iterable[str]) -> list[str]:
        """Of hosts that share their work folder, keep only the first."""
        ids = self.on_each(hosts, lambda host: host.storage)
        firsts: dict[str, str] = {}
        for host, filesystem in ids.items():
            firsts.setdefault(filesystem, host)
        return list(firsts.values())

    def storage_of(self, host: str) -> str:
        return self.connection(host).storage

    def lead(self, record: Record) -> Connection:
        return self.connection(record.hosts[0]) if record.hosts else self.store.connection

    def is_alive(self, record: Record) -> bool:
        """If the run has moved, this also changes the record's hosts, and follows it there."""
        run_dir, asked = self.store.run_dir(record.id), set()
        while (lead := self.lead(record)).name not in asked:
            asked.add(lead.name)
            is_held, places = lead.call(host_agent.look_at, run_dir, record.launch)
            if places and (places["hosts"], places["cards"]) != (record.hosts, record.cards):
                self._note_move(record, places)
        return is_held

    def hosts_of(self, record: Record) -> list[str]:
        """Return where an active run is now, or was last seen if its first host is down."""
        with suppress(TrainopsError):
            self.is_alive(record)
        return record.hosts

    def space(self) -> Space:
        from trainops.runners.ssh.space import SshSpace

        return SshSpace(self)

    def observe(self, record: Record, with_logs: bool = False) -> Record:
        """Return the run as it is now. It is final only when none of its processes is left."""
        if not record.is_final and self.is_alive(record):
            is_full = self._sync(record, with_logs)
            apply_progress(record, self.store.launch(record))
            note_full_disk(record, is_full)
            note_wait_for_host(record, self.store.launch(record))
            return record
        if not record.is_final:
            with self.store.locked():
                record = self.store.load(record.id)
                if not (record.is_final or self.is_alive(record)):
                    self._conclude(record)
        if record.is_final and with_logs:
            self._sync(record, with_logs, has_ended=True)
        return self.reported(record)

    def stop(self, record: Record, drained_from: str | None = None) -> Record:
        if not (record := self.observe(record)).is_final:
            path = folder.Launch(self.store.run_dir(record.id), record.launch).stop
            self.lead(record).call(agent.request_stop, path, user(), drained_from)
        elif record.drained_from and not drained_from:  # So that it stays stopped.
            with self.store.locked():
                record = self.store.load(record.id)
                record.drained_from = None
                self.store.save(record)
        while not (record := self.wait_for_stop(record, 15)).is_final:
            self._clean_up(record)
        return record

    def mark_reported(self, record: Record, is_taking: bool) -> bool:
        hosts = [self.lead(record), self.store.connection]
        return mark_in_folder(hosts, self.store.run_dir(record.id), record, is_taking)

    def debugger(self) -> SshDebugger:
        return SshDebugger(self)

    def remote_folder(self, record: Record) -> RemoteFolder | None:
        if not self.store.is_copy:
            return None
        path, copy = self.store.run_dir(record.id), self.store.folder(record.id)
        return RemoteFolder(self.lead(record), path, copy, self.store.tails.get(record.id))

    def models_dir(self, job: str | None) -> tuple[Caller, str]:
        """It is on the first training host, beside the records."""
        return self.store.connection, self.store.remote_root

    def download_code(self, record: Record) -> Path:
        return self._download(record, "code", record.hosts[:1])

    def download_output(self, record: Record) -> Path:
        """Merge the outputs of all its hosts. Of two files of one name, the earlier host's wins."""
        return self._download(record, "output", record.hosts)

    def capacity(self) -> Capacity:
        from trainops.runners.ssh.usage import capacity

        return capacity(self)

    def drain(self, node: str, progress: Progress, yes: bool) -> list[str]:
        draining.drain(self, node, progress)
        return []

    def undo_drain(self, node: str) -> None:
        draining.set_drained(self, node, False)

    def stopped_by_drain(self, node: str) -> list[Record]:
        return draining.stopped_by_drain(self, node)

    def _note_move(self, record: Record, places: Json) -> None:
        """It is saved, so that the run can still be found when a host that it has left is off."""
        with suppress(AgentError), self.store.locked():
            for each in (record, stored := self.store.load(record.id)):
                old, new = (f"ssh://{hosts[0]}/" for hosts in (each.hosts, places["hosts"]))
                each.output_uri = each.output_uri and each.output_uri.replace(old, new, 1)
                each.hosts, each.cards = places["hosts"], places["cards"]
            if stored.launch == record.launch and not stored.is_final:
                self.store.save(stored)

    def _download(self, record: Record, name: str, hosts: list[str]) -> Path:
        source, copy = f"{self.store.run_dir(record.id)}/{name}", self.store.folder(record.id)
        if not self.store.is_copy:
            return copy / name
        hosts = self.one_per_filesystem(hosts) if len(hosts) > 1 else hosts
        connections = map(self.connection, reversed(hosts))
        return download(
            (c for c in connections if c.find(glob.escape(source))), source, copy / name
        )

    def _sync(self, record: Record, with_logs: bool, has_ended: bool = False) -> bool:
        """Copy what is new, and return whether the disk of the run's folder is full."""
        if remote := self.remote_folder(record):
            return remote.sync(record.launch, with_logs, has_ended)
        return folder.is_full(self.store.run_dir(record.id))

    def _conclude(self, record: Record) -> None:
        launch = self.store.launch(record)
        self._sync(record, with_logs=False)
        apply_progress(record, launch)
        verdict = state.read(launch.verdict, state.VERDICT)
        if not verdict or verdict["state"] != "succeeded":
            self._clean_up(record)
        if not apply_verdict(record, launch):
            self._sync(record, with_logs=True, has_ended=True)
            end_without_verdict(record, launch)
        with suppress(AgentError):  # On a full disk. The next look finds the same.
            self.store.save(record)

    def _clean_up(self, record: Record) -> None:
        run_dir, secrets_dir = self.store.run_dir(record.id), commands.secrets_dir(record)
        container = commands.container_name(record) if record.in_docker else None

        def clean_up(connection: Connection) -> None:
            with suppress(TrainopsError):  # A host that is cut off ends its own part.
                connection.call(host_agent.clean_up, run_dir, container, secrets_dir)

        self.on_each(record.hosts, clean_up)
