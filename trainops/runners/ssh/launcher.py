"""Launches a run on the hosts of an inventory."""

import tempfile
from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from trainops.errors import Finding, InputError, raise_on_errors
from trainops.plan import Layout, Plan
from trainops.progress import Progress, Stage
from trainops.provision.readiness import NPU, SITE
from trainops.runners import remember_runs_on_hosts, run_folder, run_services, staging
from trainops.runners.api import Options, RemoteLauncher
from trainops.runners.ssh import allocation
from trainops.runners.ssh.checks import check_hosts, check_toolchains
from trainops.runners.ssh.commands import Toolchain
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.placement import Placement
from trainops.runners.ssh.runner import SshRunner
from trainops.runners.ssh.start import host_requests, start
from trainops.runners.ssh.toolchain import POINTERS, ProgramSpec, Toolchains
from trainops.runners.ssh.waiting import wait_for_cards
from trainops.runners.waiting import with_copy_of_code
from trainops.runs.record import Record
from trainops.target import Target
from trainops_supervisor import agent, folder, host_agent


class SshLauncher(RemoteLauncher):
    runner: SshRunner
    program_spec: ProgramSpec | None = None
    _toolchains: Toolchains | None = None
    _by_host: dict[str, Toolchain]

    def __init__(
        self, runner: SshRunner, target: Target, progress: Progress, options: Options
    ) -> None:
        self.in_docker = target.environment.settings.trainops_docker
        if options.image and not self.in_docker:
            remedy = "Leave it out, or set trainops_docker."
            raise InputError.at("--image", "this environment runs no images", remedy)
        super().__init__(runner, target, progress, options)
        self.store = runner.store

    @property
    def toolchains(self) -> Toolchains:
        """A dry run allocates nothing, so its hosts are chosen here, and no card is taken."""
        return self._toolchains or self._use(self.choose_placement())

    def playbooks(self) -> list[str]:
        cluster, playbooks = self.runner.cluster, []
        if cluster.registry and self.in_docker and not cluster.exists:
            playbooks.append(SITE)  # For the registry.
        if cluster.trainers:
            playbooks.append(NPU)
        return playbooks

    def choose_placement(self) -> Placement:
        return allocation.place(self.runner, self.job, self.options.resume_from, self.progress)

    def check_room(self) -> list[Finding]:
        return check_hosts(self.runner, self.choose_placement())

    def allocate(self, record: Record, stage: Stage) -> None:
        stage.tell("hosts and cards")
        take = partial(allocation.allocate, self.runner, self.choose_placement, record.id)
        record.waits = wait = self.options.wait
        if wait:
            self.target = with_copy_of_code(self.target, self.runner.cleanup)
        placement = wait_for_cards(self.runner, take, record, self.progress) if wait else take()
        self._use(placement)
        stage.tell(allocation.describe(placement))
        record.hosts, record.replicas = placement.hosts, len(placement.assignments)
        record.cards = {host: placement.cards_on(host) for host in placement.surveys}
        record.in_docker = self.in_docker

    def prepare_image(self, record: Record, stage: Stage) -> None:
        toolchains, run_dir = self.toolchains, self.store.run_dir(record.id)
        record.image = toolchains.install(stage, self.progress)
        self._by_host = {host: toolchains.for_host(host, run_dir) for host in record.hosts}
        raise_on_errors(check_toolchains(self.runner, toolchains.placement, self._by_host))

    def claim(self, record: Record) -> None:
        run_dir = self.store.run_dir(record.id)
        output = f"{run_dir}/output"
        if self.store.is_copy:
            record.output_uri, record.output_dir = f"ssh://{record.hosts[0]}{output}", None
        else:
            record.output_uri, record.output_dir = Path(output).as_uri(), output
        remember_runs_on_hosts(self.target.environment)
        self.runner.lead(record).call(host_agent.hold, f"{run_dir}/alive")

    def stage_data(self, record: Record, stage: Stage) -> None:
        resume_from, run_dir = self.options.resume_from, self.store.run_dir(record.id)
        stage.tell(", ".join(["code", *self.job.staged_inputs]))

        def stage_on(host: Connection) -> None:
            if resume_from and resume_from.id != record.id:
                source = f"{self.store.run_dir(resume_from.id)}/output"
                host.call(agent.copy_folder, source, f"{run_dir}/output")
            host.upload(files, self.store.remote_root)
            if staging.is_needed(self.target, resume_from):
                program = partial(host.python, f"{run_dir}/runtime", *staging.PROGRAM)
                cache = f"{host.facts.work_dir}/inputs"
                there = staging.Destination(host.name, run_dir, cache, program, host.upload)
                staging.stage_data(self.target, resume_from, there, stage, self.progress)

        with tempfile.TemporaryDirectory() as draft:
            files = {name: Path(draft, name) for name in (f"runs/{record.id}", *POINTERS)}
            self.populate_run_dir(files[f"runs/{record.id}"])
            for name in POINTERS:
                files[name].mkdir()
            self.runner.on_each(self.runner.one_per_filesystem(record.hosts), stage_on)

    def populate_run_dir(self, run_dir: Path) -> None:
        """Write what every host gets in the run's folder."""
        python = self.toolchains.python
        run_folder.populate(run_dir, self.job, python.lock if python else None)
        if self.in_docker:  # Mount points.
            (run_dir / "code/data").mkdir(exist_ok=True)
            (run_dir / "code/output").mkdir(exist_ok=True)
        if table := self.toolchains.placement.rank_table():
            folder.write(str(run_dir / "rank_table.json"), table)

    def plan(self, run_id: str) -> Plan:
        toolchains, run_dir = self.toolchains, self.store.run_dir(run_id)
        placement, folders = toolchains.placement, toolchains.folders(run_dir)
        layout = Layout(run_id, toolchains.interpreter, *folders, self._addresses(placement))
        plan = self.target.plan(layout)
        plan = placement.applied_to(plan, f"{run_dir}/rank_table.json", self.in_docker)
        root = self.store.remote_root
        can_promote = plan.promote and self._reaches_current(placement.hosts[0])
        models_dir = root if can_promote else ""
        return replace(plan, latest=f"{root}/latest/{self.job.name}", models_dir=models_dir)

    def _reaches_current(self, lead: str) -> bool:
        """Whether the lead's host has the first host's folder. If not, this command promotes."""
        first = self.store.connection.name
        if len(self.runner.one_per_filesystem(dict.fromkeys([first, lead]))) == 1:
            return True
        problem = (
            f"the run starts on {lead}, and current/ is on {first}, so it cannot promote itself"
        )
        remedy = (
            "Stay to its end, or `invoke resume` it then. A shared trainops_work_dir avoids this."
        )
        self.progress.warn(Finding(self.job.where("promote"), problem, remedy, "warning"))
        return False

    def submit(self, record: Record, plan: Plan) -> Record:
        record.state = "starting"
        self.store.save(record)
        self.progress.run = record
        placement, python = self.toolchains.placement, self.toolchains.python
        pins = python.lock.platforms[python.platform] if python and not self.program_spec else None
        served = run_services.for_run(self.target, pins)
        requests = host_requests(self.runner, record, plan, placement, self._by_host, served)
        start(self.runner, record, requests)
        return record

    def _use(self, placement: Placement) -> Toolchains:
        self.progress.raise_or_warn(check_hosts(self.runner, placement))
        options, program = self.options, self.program_spec
        self._toolchains = Toolchains(self.runner, self.target, placement, options, program)
        return self._toolchains

    def _addresses(self, placement: Placement) -> dict[str, list[str]]:
        counts = Counter(each.host for each in placement.assignments)
        ports = self.runner.on_each(counts, lambda c: c.call(host_agent.free_ports, counts[c.name]))
        addresses: dict[str, list[str]] = {}
        for each in placement.assignments:
            address = self.runner.connection(each.host).address if len(counts) > 1 else "127.0.0.1"
            addresses.setdefault(each.role, []).append(f"{address}:{ports[each.host].pop()}")
        return addresses
