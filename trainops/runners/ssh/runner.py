"""Start, observe and stop runs on hosts.

A run's folder is on its first host. The run is alive while some process there holds the lock on
its `alive` file: first the agent of `deploy`, then mpirun and the supervisors.
"""

import glob
import os
import secrets
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from trainops import paths
from trainops.config.environment import Environment
from trainops.config.pool import Pool
from trainops.errors import InputError, TrainopsError
from trainops.plan import Plan
from trainops.runners.ssh import commands
from trainops.runners.ssh.commands import SECRETS_IN_CONTAINER, Toolchain
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.records import HostStore
from trainops.runs.mirror import mirror
from trainops.runs.record import Record, now
from trainops.runs.refresh import apply_progress, apply_verdict, end_without_verdict
from trainops.runs.secrets import secret_files, secret_variables
from trainops.runs.services import with_ports
from trainops_supervisor import folder
from trainops_supervisor.folder import Json

if TYPE_CHECKING:
    from trainops.runners.ssh.placement import Placement

PARALLEL = 32
START_SECONDS = 120
BROKEN_GRACE_SECONDS = 10

T = TypeVar("T")


class SshRunner(ExitStack):
    def __init__(self, environment: Environment) -> None:
        super().__init__()
        self.environment = environment
        self.pool = Pool(environment)
        self._links: dict[str, Connection] = {}
        self.store = HostStore(paths.home() / environment.name, self.link(self.pool.hosts[0]))

    def link(self, host: str) -> Connection:
        if host not in self._links:
            if host not in (*self.pool.hosts, *self.environment.inventory.hosts):
                raise InputError.at(host, "is no longer in the inventory", "List it again.")
            usual = str(paths.home()) if self.pool.is_this_machine else "~/trainops"
            work_dir = self.environment.settings.trainops_work_dir or usual
            self._links[host] = Connection(self.pool, host, work_dir)
            self.callback(self._links[host].close)
        return self._links[host]

    def on_each(self, hosts: Iterable[str], work: Callable[[Connection], T]) -> dict[str, T]:
        """All at once."""
        links = {host: self.link(host) for host in hosts}
        with ThreadPoolExecutor(PARALLEL) as threads:
            return dict(zip(links, threads.map(work, links.values()), strict=True))

    def apart(self, hosts: Iterable[str], create: bool = True) -> list[str]:
        """Of hosts that share their work folder, only the first."""
        stores = self.on_each(
            hosts, lambda link: link.ask("storage", folder=link.facts.work_dir, create=create)["id"]
        )
        firsts: dict[str, str] = {}
        for host, store in stores.items():
            firsts.setdefault(store, host)
        return list(firsts.values())

    def claim(self, record: Record) -> None:
        """Make the run count as alive. Call it with the store locked."""
        self._lead(record).ask("hold", path=self._alive(record))

    def start(
        self, record: Record, plan: Plan, seating: "Placement", toolchains: Mapping[str, Toolchain]
    ) -> None:
        """Returns once the run's own processes hold its cards, or have failed to."""
        run_dir, lead = self.store.remote_folder(record.id), self._lead(record)
        path = f"{_private(record)}.json"
        requests = self._requests(record, plan, seating, toolchains)
        self.on_each(requests, lambda to: to.ask("confide", path=path, content=requests[to.host]))
        hosts = {link.address: link.facts for link in map(self.link, record.hosts)}
        lead.ask(
            "start",
            command=commands.on_every_host(hosts, f"{run_dir}/runtime", path),
            cwd=f"{run_dir}/runtime",
            log=f"{run_dir}/logs/supervisor.log",
            run_dir=run_dir,
            alive=self._alive(record),
        )
        patience = time.monotonic() + START_SECONDS
        for link in map(self.link, record.hosts):
            while link.find(path)[path] and self._is_alive(record) and time.monotonic() < patience:
                time.sleep(0.05)
            link.ask("release", names=["cards"])

    def observe(self, record: Record, with_logs: bool = False) -> Record:
        """The run as it is now. It is final only when none of its processes is left."""
        if not record.is_final and self._is_alive(record):
            self._mirror(record, with_logs)
            apply_progress(record, self.store.launch(record))
            return record
        if not record.is_final:
            with self.store.locked():
                record = self.store.load(record.id)
                if not (record.is_final or self._is_alive(record)):
                    self._settle(record)
        if record.is_final and with_logs:
            self._mirror(record, with_logs, has_ended=True)
        return record

    def stop(self, record: Record) -> Record:
        if not (record := self.observe(record)).is_final:
            path = f"{self.store.remote_folder(record.id)}/launches/{record.launch}/stop.json"
            self._lead(record).ask("write", path=path, content={"at": now().isoformat()})
        patience = time.monotonic() + self.environment.settings.trainops_grace + 15
        while not (record := self.observe(record)).is_final:
            if time.monotonic() > patience and not record.is_uploading:
                self._sweep(record)
            time.sleep(0.1)
        return record

    def mend(self, record: Record) -> Record:
        """Here, a run whose deploy has died is no longer pending."""
        return record

    def remote_folder(self, record: Record) -> str | None:
        return self.store.remote_folder(record.id) if self.store.is_copy else None

    def ask(self, record: Record, do: str, **request: object) -> dict[str, Any]:
        return self._lead(record).ask(do, **request)

    def code(self, record: Record) -> Path:
        return self._download(record, "code", record.hosts[:1])

    def collect(self, record: Record) -> Record:
        """From all of its hosts. Where two wrote the same file, the earlier host's is kept."""
        output = self._download(record, "output", self.apart(record.hosts))
        (output.parent / f"collected-{record.launch}").touch()
        record.output_dir = str(output)
        return record

    def _requests(
        self, record: Record, plan: Plan, seating: "Placement", toolchains: Mapping[str, Toolchain]
    ) -> dict[str, Json]:
        """What trainops_supervisor.host reads, for each host."""
        environment, services = with_ports(self.environment)
        run_dir, lead = self.store.remote_folder(record.id), self._lead(record)
        in_container = toolchains[lead.host].container is not None
        secrets_dir = f"{SECRETS_IN_CONTAINER}/secrets" if in_container else _private(record)
        plan = replace(
            plan,
            env={"PYTHONNOUSERSITE": "1", **secret_variables(environment, secrets_dir), **plan.env},
            grace_seconds=environment.settings.trainops_grace,
            broken_grace_seconds=BROKEN_GRACE_SECONDS,
            start_seconds=START_SECONDS,
            about={"id": record.id, "job": record.job, "env": record.env},
        )
        names = {h: [seat.name for seat in seating.seats if seat.host == h] for h in record.hosts}
        tokens = {host: secrets.token_hex(16) for host in record.hosts[1:]}
        hub = {"address": lead.address, "port": lead.ask("ports", count=1)["ports"][0]}
        name = commands.container_name(record.id, record.launch)
        requests, content = {}, plan.as_json() | {"secrets_dir": secrets_dir}
        for host in record.hosts:
            # A spoke keeps its files apart, so that it works the same on shared storage.
            own = f"{run_dir}/hosts/{record.hosts.index(host)}-{record.launch}"
            own = own if host in tokens else run_dir
            facts = self.link(host).facts
            requests[host] = {
                "host": host,
                "run": record.id,
                "run_dir": run_dir,
                "alive": f"{own}/alive",
                "cards": seating.cards_on(host),
                "plan": content,
                "hub": hub | ({"token": tokens[host]} if host in tokens else {}),
                "spokes": {} if host in tokens else {t: names[h] for h, t in tokens.items()},
                "command": commands.keeper(toolchains[host], facts, f"{run_dir}/runtime", name),
                "in_container": in_container,
                "keeper": {
                    "run_dir": own,
                    "launch": record.launch,
                    "replicas": names[host],
                    "services": services,
                    "secrets_dir": secrets_dir,
                    "secret_files": secret_files(environment),
                },
            }
        return requests

    def _lead(self, record: Record) -> Connection:
        return self.link(record.hosts[0]) if record.hosts else self.store.link

    def _alive(self, record: Record) -> str:
        return f"{self.store.remote_folder(record.id)}/alive"

    def _is_alive(self, record: Record) -> bool:
        return bool(self._lead(record).ask("is_held", path=self._alive(record))["is_held"])

    def _mirror(self, record: Record, with_logs: bool, has_ended: bool = False) -> None:
        if self.store.is_copy:
            source, copy = self.store.remote_folder(record.id), self.store.folder(record.id)
            mirror(self._lead(record).ask, source, copy, record.launch, with_logs, has_ended)

    def _settle(self, record: Record) -> None:
        launch = self.store.launch(record)
        self._mirror(record, with_logs=False)
        apply_progress(record, launch)
        verdict = folder.read(launch.verdict)
        if not verdict or verdict["state"] != "succeeded":
            self._sweep(record)
        if not apply_verdict(record, launch):
            self._mirror(record, with_logs=True, has_ended=True)
            end_without_verdict(record, launch)
        self.store.save(record)

    def _sweep(self, record: Record) -> None:
        request = {
            "run_dir": self.store.remote_folder(record.id),
            "container": record.in_docker and commands.container_name(record.id, record.launch),
            "private": _private(record),
        }

        def sweep(link: Connection) -> None:
            with suppress(TrainopsError):  # A host that is cut off ends its own part.
                link.ask("sweep", **request)

        self.on_each(record.hosts, sweep)

    def _download(self, record: Record, name: str, hosts: list[str]) -> Path:
        target = self.store.folder(record.id) / name
        if not self.store.is_copy:
            return target
        source = f"{self.store.remote_folder(record.id)}/{name}"
        draft = target.with_suffix(f".{os.getpid()}")
        draft.mkdir(parents=True, exist_ok=True)
        try:
            for link in map(self.link, reversed(hosts)):
                if any(link.find(glob.escape(source)).values()):
                    link.download(source, draft)
            shutil.rmtree(target, ignore_errors=True)
            draft.rename(target)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        return target


def _private(record: Record) -> str:
    """In memory, and another for every launch of every run."""
    return f"/dev/shm/trainops-{record.id}-{record.created:%H%M%S%f}-{record.launch}"
