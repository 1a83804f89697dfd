"""Launches a run on the hosts of an inventory."""

import tempfile
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from uuid import uuid4

from trainops.errors import Finding, InputError, listing, raise_on_errors
from trainops.plan import Layout, Plan
from trainops.progress import Progress, Stage
from trainops.provision.readiness import SITE, for_trainers
from trainops.runners import remember_runs_on_hosts, run_folder, run_services, staging
from trainops.runners.api import Options, RemoteLauncher
from trainops.runners.ssh import allocation
from trainops.runners.ssh.checks import check_hosts, check_toolchains
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.placement import Placement
from trainops.runners.ssh.runner import SshRunner
from trainops.runners.ssh.spares import Spares
from trainops.runners.ssh.start import Request, Template, start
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
    _ports: list[int]

    def __init__(
        self, runner: SshRunner, target: Target, progress: Progress, options: Options
    ) -> None:
        self.in_docker = target.environment.settings.trainops_docker
        if options.image and not self.in_docker:
            remedy = "Leave it out, or set trainops_docker."
            raise InputError.at("--image", "this environment runs no images", remedy)
        super().__init__(runner, target, progress, options)
        self.store = runner.store
        self.spares = Spares(runner, progress)

    @property
    def toolchains(self) -> Toolchains:
        """A dry run allocates nothing, so its hosts are chosen here, and no card is taken."""
        return self._toolchains or self._use(self.choose_placement())

    def playbooks(self) -> list[str]:
        cluster, playbooks = self.runner.cluster, []
        if cluster.registry and self.in_docker and not cluster.exists:
            playbooks.append(SITE)  # For the registry.
        return playbooks + for_trainers(cluster)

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
        self.spares.choose(placement, self.job.spec.retries)
        spares = [f"spare {listing(self.spares.hosts)}"] if self.spares.hosts else []
        stage.tell("; ".join([allocation.describe(placement), *spares]))
        record.hosts, record.replicas = placement.hosts, len(placement.assignments)
        record.cards = {host: placement.cards_on(host) for host in placement.surveys}
        record.in_docker = self.in_docker

    def prepare_image(self, record: Record, stage: Stage) -> None:
        toolchains, run_dir = self.toolchains, self.store.run_dir(record.id)
        record.image = toolchains.install(stage, self.progress)

        def check(hosts: list[str], placement: Placement) -> None:
            by_host = {host: toolchains.for_host(host, run_dir, placement) for host in hosts}
            surveys = {host: placement.surveys[host] for host in hosts if host in placement.surveys}
            checked = replace(placement, surveys=surveys)
            raise_on_errors(check_toolchains(self.runner, checked, by_host))

        check(record.hosts, toolchains.placement)
        trials = self.spares.trials
        on_spare = self.spares.tolerant(lambda host: check([host.name], trials[host.name]))
        self.runner.on_each(self.spares.hosts, on_spare)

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
        run_dir = self.store.run_dir(record.id)
        stage.tell(", ".join(["code", *self.job.staged_inputs]))

        def stage_on(host: Connection) -> None:
            # A spare gets the output when it is taken.
            resume_from = self.options.resume_from if host.name in record.hosts else None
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
            self.spares.on_each_storage([*record.hosts, *self.spares.hosts], stage_on)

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
        placement = self.toolchains.placement
        self._ports = self._free_ports(placement)
        if len(placement.hosts) > 1:
            addresses = {host: self.runner.connection(host).address for host in placement.hosts}
        else:
            addresses = {placement.hosts[0]: "127.0.0.1"}
        plan = self._with_cards(self._bare_plan(run_id, addresses), run_id)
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
        record.state, record.spares = "starting", self.spares.hosts
        self.store.save(record)
        self.progress.run = record
        python = self.toolchains.python
        pins = python.lock.platforms[python.platform] if python and not self.program_spec else None
        request = Request(record, self.toolchains, self._template(plan, record.id))
        start(self.runner, record, request.as_json(*run_services.for_run(self.target, pins)))
        return record

    def _use(self, placement: Placement) -> Toolchains:
        self.progress.raise_or_warn(check_hosts(self.runner, placement))
        options, program = self.options, self.program_spec
        self._toolchains = Toolchains(
            self.runner, self.target, placement, self.spares, options, program
        )
        return self._toolchains

    def _bare_plan(self, run_id: str, by_host: Mapping[str, str]) -> Plan:
        """Return the job's plan for hosts at these addresses, with no cards."""
        toolchains, addresses = self.toolchains, dict[str, list[str]]()
        for each, port in zip(toolchains.placement.assignments, self._ports, strict=True):
            addresses.setdefault(each.role, []).append(f"{by_host[each.host]}:{port}")
        folders = toolchains.folders(self.store.run_dir(run_id))
        return self.target.plan(Layout(run_id, toolchains.interpreter, *folders, addresses))

    def _with_cards(self, plan: Plan, run_id: str) -> Plan:
        table_file = f"{self.store.run_dir(run_id)}/rank_table.json"
        return self.toolchains.placement.applied_to(plan, table_file, self.in_docker)

    def _template(self, plan: Plan, run_id: str) -> Template:
        """Plan again with markers for addresses, so that whatever names a host can follow it."""
        hosts = self.toolchains.placement.hosts
        if not plan.retries:
            return Template(plan, plan, {}, self._ports)
        markers = {host: f"{uuid4().hex}.invalid" for host in hosts if len(hosts) > 1}
        bare = self._bare_plan(run_id, markers or {hosts[0]: "127.0.0.1"})
        marked = self._with_cards(bare, run_id)
        steps = replace(plan, opening=marked.opening, closing=marked.closing)
        movable = replace(steps, replicas=marked.replicas, env=plan.env | marked.env)
        return Template(movable, bare, markers, self._ports)

    def _free_ports(self, placement: Placement) -> list[int]:
        """Return a port for each replica. All differ, as replicas may come to share a host."""
        counts = Counter(each.host for each in placement.assignments)
        free = self.runner.on_each(counts, lambda c: c.call(host_agent.free_ports, counts[c.name]))
        ports: dict[int, None] = {}
        for each in placement.assignments:
            port = free[each.host].pop()
            while port in ports:
                (port,) = self.runner.connection(each.host).call(host_agent.free_ports, 1)
            ports[port] = None
        return list(ports)
