"""Launching a run on the hosts of an inventory."""

import glob
import tempfile
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath

from trainops.ascend.host import NpuHost
from trainops.config.cluster import Cluster
from trainops.errors import InputError, raise_on_errors
from trainops.images import recipe
from trainops.operations import provisioning
from trainops.operations.deploy import Deployment, Options
from trainops.operations.lookup import remember_hosts
from trainops.plan import Layout, Plan
from trainops.progress import Progress, Stage
from trainops.provision.playbook import Change
from trainops.runners import run_folder, staging
from trainops.runners.ssh import allocation, toolchain
from trainops.runners.ssh.commands import Container, Mount, Toolchain
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.placement import Placement
from trainops.runners.ssh.runner import SshRunner
from trainops.runners.ssh.toolchain import HostImage, HostPython
from trainops.runs.record import Record
from trainops.target import Target
from trainops_supervisor import folder

CODE_IN_CONTAINER = "/data"


class SshDeployment(Deployment, ExitStack):
    runner: SshRunner
    seating: Placement
    python: HostPython | None = None
    """None where the image brings Python."""

    def __init__(self, target: Target, progress: Progress, options: Options) -> None:
        Deployment.__init__(self, target, progress, options)
        ExitStack.__init__(self)
        self.settings = target.environment.settings
        self.cluster = Cluster(target.environment)
        self.in_docker = self.settings.trainops_docker
        if options.image and not self.in_docker:
            remedy = "Leave it out, or set trainops_docker."
            raise InputError.at("--image", "this environment runs no images", remedy)
        self.runner = self.enter_context(SshRunner(target.environment))
        self.store = self.runner.store
        self.images: dict[str, HostImage] = {}

    def run(self) -> Record:
        self.check()
        provisioning.ensure_ready(self.cluster, self.job, self.progress, self.options.yes)
        return self.finish(self.existing() or self.start(None))

    def launch(self, earlier: Record | None = None) -> Record:
        self.check()
        return self.start(earlier)

    def start(self, earlier: Record | None) -> Record:
        record = self.record_for(earlier)
        with self.progress.stage("cluster", "hosts and cards") as stage:
            self.seat(earlier, record.id)
            stage.detail = allocation.describe(self.seating)
        with self.progress.stage("image") as stage:
            record.image = self.equip(stage)
            toolchains = {host: self.toolchain(host, record.id) for host in self.seating.hosts}
            raise_on_errors(allocation.check_toolchains(self.runner, self.seating, toolchains))
        with self.store.locked():
            if rival := self.rival(earlier):
                return rival
            self._create(record)
        with self.progress.stage("data", ", ".join(["code", *self.job.staged_inputs])) as stage:
            self.send(record, earlier)
            if staging.is_needed(self.target, earlier):
                stage_on = partial(self._stage_on, record, earlier, stage)
                self.runner.on_each(self.runner.apart(record.hosts), stage_on)
        plan = self.plan(record.id)
        self.stamp(record)
        record.state = "starting"
        self.store.save(record)
        self.progress.run = record
        self.runner.start(record, plan, self.seating, toolchains)
        return record

    def seat(self, earlier: Record | None, run_id: str | None) -> None:
        """With a run's id, its cards are taken too."""
        self.seating, findings = allocation.seat(self.runner, self.choose_seats, earlier, run_id)
        for warning in raise_on_errors(findings):
            self.progress.warn(warning)
        if self.brings_python:
            self.python = toolchain.python_on(self.runner, self.seating.hosts, self.job)

    def choose_seats(self, earlier: Record | None) -> Placement:
        return allocation.place(self.runner, self.job, earlier, self.progress)

    @property
    def brings_python(self) -> bool:
        """With a registry, a job in Docker gets the same image as on Kubernetes."""
        return not (self.in_docker and (self.options.image or self.settings.trainops_registry))

    def image(self, stage: Stage) -> tuple[str, str]:
        """Its name, and where that is written."""
        from trainops.runners import imaging

        environment = self.target.environment
        if self.brings_python:
            return recipe.base_image(self.job, self.cluster), environment.where()
        return imaging.publish(self.target, stage, self.options.image)[0], environment.where()

    def equip(self, stage: Stage) -> str | None:
        """Returns what the record calls its image."""
        hosts, name = self.seating.hosts, None
        stage.skipped = not self.in_docker
        if self.in_docker:
            (name, where), registry = self.image(stage), self.settings.trainops_registry
            self.images = self.runner.on_each(
                hosts, lambda link: toolchain.pull_image(link, name, registry, where)
            )
        if self.python:
            stage.skipped &= not toolchain.install_python(
                self.runner, hosts, self.python, stage.tell
            )
        own = f"Python {self.python.lock.wanted.python}" if self.python else "the hosts' Python"
        stage.detail = name or own
        return name or (f"python-env@sha256:{self.python.digest}" if self.python else None)

    def interpreter(self, host: str) -> str:
        return self.python.executable if self.python else "python"

    def toolchain(self, host: str, run_id: str) -> Toolchain:
        run_dir, survey = self.store.remote_folder(run_id), self.seating.surveys.get(host)
        search_paths = {
            "PATH": [f"{self.python.prefix}/bin"] if self.python else [],
            "PYTHONPATH": self.import_folders(run_dir),
        }
        scripts = survey.env_scripts if survey else []
        if not self.in_docker:
            return Toolchain(self.interpreter(host), None, scripts, search_paths)
        image, sizes = self.images[host], [self.job.resources(r) for r in self.job.replicas]
        mounts = [Mount(path) for path in self.settings.trainops_docker_mounts]
        mounts += [Mount(self.python.prefix)] if self.python else []
        mounts += self._ascend_mounts(self.runner.link(host), survey, image) if survey else []
        container = Container(
            image.reference,
            mounts,
            self.run_mounts(host, run_dir),
            survey.devices(self.seating.cards_on(host)) if survey else [],
            shm=max(size.shm or 0 for size in sizes),
            has_gpus=any(size.gpu for size in sizes),
        )
        scripts = image.scripts if survey and image.has_cann else scripts
        return Toolchain(self.interpreter(host), container, scripts, search_paths)

    def import_folders(self, run_dir: str) -> list[str]:
        return [f"{run_dir}/runtime" if self.brings_python else recipe.RUNTIME_DIR]

    def run_mounts(self, host: str, run_dir: str) -> list[Mount]:
        """Folders that `send` has made by the time the container starts."""
        own = {run_dir: "", f"{self.store.remote_root}/latest": ""}
        own |= {f"{run_dir}/code": CODE_IN_CONTAINER} if self.brings_python else {}
        own |= {f"{run_dir}/{name}": f"{CODE_IN_CONTAINER}/{name}" for name in ("data", "output")}
        return [Mount(source, target, is_writable=True) for source, target in own.items()]

    def fill(self, run_dir: Path) -> None:
        """What every host gets in the run's folder."""
        run_folder.fill(run_dir, self.job, self.python.lock if self.python else None)
        for name in ("code/data", "code/output") if self.in_docker else ():
            (run_dir / name).mkdir(exist_ok=True)
        if table := self.seating.rank_table():
            folder.write(str(run_dir / "rank_table.json"), table)

    def extra_files(self) -> Mapping[str, Path]:
        """More for the data folder, by their place in it."""
        return {}

    def send(self, record: Record, earlier: Record | None) -> None:
        root, own = self.store.remote_root, f"runs/{record.id}"

        def send_to(link: Connection) -> None:
            if earlier and earlier.id != record.id:
                source = f"{self.store.remote_folder(earlier.id)}/output"
                if any(link.find(glob.escape(source)).values()):
                    link.ask("copy", source=source, target=f"{root}/{own}/output")
            link.upload(files, root)

        with tempfile.TemporaryDirectory() as draft:
            self.fill(Path(draft, own))
            Path(draft, "latest").mkdir()
            files = {name: Path(draft, name) for name in (own, "latest")}
            files |= {f"{own}/data/{name}": path for name, path in self.extra_files().items()}
            self.runner.on_each(self.runner.apart(record.hosts), send_to)

    def plan(self, run_id: str) -> Plan:
        table = f"{self.store.remote_folder(run_id)}/rank_table.json"
        plan = self.seating.applied_to(self.target.plan(self.layout(run_id)), table, self.in_docker)
        return replace(plan, latest=f"{self.store.remote_root}/latest/{self.job.name}")

    def rehearse(self) -> Plan:
        self.seat(None, None)
        return self.plan("RUN")

    def folders(self, run_dir: str) -> tuple[str, str, str]:
        """Code, data and output, as the job's processes see them."""
        top = CODE_IN_CONTAINER if self.in_docker else run_dir
        return top if self.in_docker else f"{top}/code", f"{top}/data", f"{top}/output"

    def layout(self, run_id: str) -> Layout:
        seats, hosts = self.seating.seats, self.seating.hosts
        addresses: dict[str, list[str]] = {}
        counts = Counter(seat.host for seat in seats)
        ports = self.runner.on_each(
            hosts, lambda link: iter(link.ask("ports", count=counts[link.host])["ports"])
        )
        for seat in seats:
            address = self.runner.link(seat.host).address if len(hosts) > 1 else "127.0.0.1"
            addresses.setdefault(seat.role, []).append(f"{address}:{next(ports[seat.host])}")
        folders = self.folders(self.store.remote_folder(run_id))
        return Layout(run_id, self.interpreter(hosts[0]), *folders, addresses)

    def changes(self) -> list[Change]:
        return provisioning.pending_changes(self.cluster, self.job)

    def going(self) -> list[Record]:
        return self.store.going(self.request.fingerprint)

    def _stage_on(
        self, record: Record, earlier: Record | None, stage: Stage, link: Connection
    ) -> None:
        run_dir, cache = self.store.remote_folder(record.id), f"{link.facts.work_dir}/inputs"
        start = partial(link.python, f"{run_dir}/runtime", *staging.PROGRAM)
        site = staging.Site(link.host, run_dir, cache, start, link.upload)
        staging.stage_data(self.target, earlier, site, stage, self.progress)

    def _create(self, record: Record) -> None:
        output = f"{self.store.remote_folder(record.id)}/output"
        record.hosts, record.replicas = self.seating.hosts, len(self.seating.seats)
        record.cards = {host: self.seating.cards_on(host) for host in self.seating.surveys}
        record.in_docker = self.in_docker
        if self.store.is_copy:
            record.output_uri, record.output_dir = f"ssh://{record.hosts[0]}{output}", None
        else:
            record.output_uri, record.output_dir = Path(output).as_uri(), output
        remember_hosts(self.target.environment)
        self.runner.claim(record)
        self.store.save(record)

    @staticmethod
    def _ascend_mounts(link: Connection, survey: NpuHost, image: HostImage) -> Iterable[Mount]:
        """The driver always, and the host's CANN for an image that has none."""
        cann = [] if image.has_cann else [str(PurePosixPath(s).parent) for s in survey.env_scripts]
        real = (p for found in link.find(*map(glob.escape, cann)).values() for p in found.values())
        return map(Mount, [*survey.container_mounts, *cann, *real])
