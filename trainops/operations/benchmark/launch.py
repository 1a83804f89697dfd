"""One benchmark run: a deploy whose hosts, cards, image and folders come from the YAML file."""

import glob
import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from trainops.checks.files import check_job
from trainops.config.benchmark import MODEL
from trainops.errors import Finding, InputError, listing, raise_on_errors
from trainops.operations.benchmark import files
from trainops.operations.benchmark.setup import Setup
from trainops.operations.deploy import Options
from trainops.operations.deploy_over_ssh import SshDeployment
from trainops.plan import Expectation, MetricPattern, Plan
from trainops.progress import Progress, Stage
from trainops.remote.npu import survey
from trainops.runners.ssh import allocation
from trainops.runners.ssh.commands import Mount
from trainops.runners.ssh.placement import Assignment, Placement
from trainops.runs.record import Record
from trainops.target import Target

HW_LOG = f"hw_{MODEL}.log"
METRICS = [
    MetricPattern("FPS: ", r"(?P<name>FPS): (?P<value>[^\s,]+)"),
    MetricPattern("Current AP: ", r"Current (?P<name>AP): (?P<value>\S+)"),
]


class BenchmarkRun(SshDeployment):
    checkpoint: files.Checkpoint | None = None

    def __init__(self, setup: Setup, hardware: str, progress: Progress, is_dry: bool) -> None:
        self.setup, self.benchmark, self.program = setup, setup.benchmark, setup.program
        self.hardware, self.is_dry = hardware, is_dry
        self.seats = setup.seats(hardware)
        name = f"{MODEL.lower()}-{hardware.replace('cluster', 'ct')}"
        job = self.program.job(name, len(self.seats), self.benchmark, setup.arguments)
        # It reads no tables, so hosts get neither the account nor the services.
        settings = setup.environment.settings.model_copy(update={"trainops_services": {}})
        environment = replace(setup.environment, settings=settings, maxcompute=None)
        super().__init__(Target(environment, job), progress, Options())
        self.in_docker = setup.in_docker
        whole = (self.request.fingerprint, self.benchmark.values, self.seats, self.in_docker)
        self.request.fingerprint = hashlib.sha256(repr((*whole, setup.python)).encode()).hexdigest()
        self.found: dict[str, dict[str, files.Matches]] = {}

    def folder_of(self, seat: Assignment) -> str:
        """The old tool named it by device. On several hosts only the rank is unique."""
        return str(seat.index if self.hardware == "cluster" else seat.cards[0])

    def check(self) -> None:
        findings = list(self.program.misreadings(self.benchmark, [s.cards[0] for s in self.seats]))
        findings += check_job(self.job) if self.brings_python else []
        if self.in_docker and not self.benchmark.values.docker_image:
            where = self.benchmark.where("docker_image")
            findings.append(Finding(where, "docker_image is missing", "Name one, as NAME:TAG."))
        for warning in raise_on_errors(findings):
            self.progress.warn(warning)

    def record_for(self, earlier: Record | None) -> Record:
        return super().record_for(earlier).model_copy(update={"is_benchmark": True})

    def choose_seats(self, earlier: Record | None) -> Placement:
        hosts = Placement(self.seats).hosts
        with_cards = allocation.with_cards(self.runner, hosts)
        seating = Placement(self.seats, survey(self.target.environment, with_cards))
        for warning in raise_on_errors([*self._check_cards(seating), *self._check_files(hosts)]):
            self.progress.warn(warning)
        return seating

    @property
    def brings_python(self) -> bool:
        return not (self.program.vendor or self.setup.python)

    def image(self, stage: Stage) -> tuple[str, str]:
        return self.benchmark.values.docker_image, self.benchmark.where("docker_image")

    def interpreter(self, host: str) -> str:
        """The vendor's program needs a Python that has the vendor's TensorFlow."""
        lead = self.seating.hosts[0]
        if self.python or self.setup.python:
            return self.setup.python or super().interpreter(host)
        if not self.in_docker:
            return self._python_of_lead
        if lead in self.images and not self.images[lead].python:
            problem = f"{self.benchmark.values.docker_image} has no python3 on its PATH"
            raise InputError.at(self.benchmark.where("docker_image"), problem, "Pass --python.")
        return self.images[lead].python if self.images else "python3"

    def import_folders(self, run_dir: str) -> list[str]:
        return [f"{run_dir}/utils"]

    def folders(self, run_dir: str) -> tuple[str, str, str]:
        return f"{run_dir}/code", f"{run_dir}/data", f"{run_dir}/output"

    def run_mounts(self, host: str, run_dir: str) -> list[Mount]:
        written = [run_dir, *filter(None, [self._own_model_dir])]
        mounts = [Mount(path) for path in files.folders(self.found[host])]
        return mounts + [Mount(path, is_writable=True) for path in written]

    def fill(self, run_dir: Path) -> None:
        super().fill(run_dir)
        self.program.adapt(run_dir, self.benchmark)
        for seat in self.seats:
            (run_dir / "output" / self.folder_of(seat)).mkdir()
        if self.checkpoint:
            (run_dir / "data/checkpoint").mkdir()
            state = f'model_checkpoint_path: "{self.checkpoint.name}"\n'
            (run_dir / "data/checkpoint/checkpoint").write_text(state)

    def extra_files(self) -> Mapping[str, Path]:
        if not (self.checkpoint and self.checkpoint.is_here):
            return {}
        parts = map(Path, glob.glob(self.checkpoint.pattern))  # noqa: PTH207
        return {f"checkpoint/{part.name}": part for part in parts}

    def send(self, record: Record, earlier: Record | None) -> None:
        super().send(record, earlier)
        target = f"{self.store.remote_folder(record.id)}/data/checkpoint/"
        for host in record.hosts:
            if self._own_model_dir:
                self.runner.link(host).ssh.run("mkdir", "-p", "--", self._own_model_dir)
            if parts := self.found[host].get("checkpoint"):
                self.runner.link(host).ssh.run("ln", "-sf", "--", *parts, target)

    def plan(self, run_id: str) -> Plan:
        plan, run_dir = super().plan(run_id), self.store.remote_folder(run_id)
        values, replicas = self.benchmark.values, []
        # Both programs evaluate the newest checkpoint of model_dir.
        changed = {"--model_dir": f"{run_dir}/data/checkpoint", "--resnet_checkpoint": ""}
        for replica, seat in zip(plan.replicas, self.seats, strict=True):
            python, script, *flags = replica.command
            if values.runmode == "eval":
                flags = [_with_value(flag, changed) for flag in flags]
            own = replace(
                replica,
                command=[python, f"{run_dir}/code/{script}", *flags],
                env=replica.env | {"DEVICE_INDEX": str(seat.index), "REMARK_LOG_FILE": HW_LOG},
                work_dir=f"{plan.output_dir}/{self.folder_of(seat)}",
            )
            replicas.append(own)
        model = self._own_model_dir or f"{self.folder_of(self.seats[0])}/{values.model_dir}"
        return replace(
            plan,
            replicas=replicas,
            env=plan.env | self.program.variables(run_dir),
            metric_patterns=plan.metric_patterns + METRICS,
            outputs=[] if values.runmode == "eval" else [[f"{glob.escape(model)}/*.index"]],
            expect=[] if values.runmode == "train" else [Expectation("AP", ">=", 0)],
            latest="",
        )

    @cached_property
    def _python_of_lead(self) -> str:
        """Ascend's TensorFlow 1.15 is for 3.7. It is tried, since pyenv leaves dead shims."""
        ssh = self.runner.link(self.seating.hosts[0]).ssh
        return (
            "python3" if ssh.attempt("sh", "-c", "python3.7 -S -c ''").returncode else "python3.7"
        )

    @property
    def _own_model_dir(self) -> str:
        """If it is outside the run's folder."""
        values = self.benchmark.values
        return values.model_dir if values.model_dir[0] == "/" and values.runmode != "eval" else ""

    def _check_cards(self, seating: Placement) -> Iterator[Finding]:
        plain = [host for host in seating.hosts if host not in seating.surveys]
        if plain:
            remedy = "Its ranks use the CPU or GPU. Ascend hosts belong in the group npu."
            finding = Finding(listing(plain), "has no Ascend cards", remedy)
            yield finding if seating.surveys else replace(finding, severity="warning")
        key = "mpirun_ip" if self.hardware == "cluster" else f"device_group_{self.hardware}"
        for host, taken in allocation.holders(self.runner, seating.surveys).items():
            present = seating.surveys[host].cards
            if absent := [str(card) for card in seating.cards_on(host) if card not in present]:
                problem = f"{key}: {host} has no card {listing(absent, 'or')}"
                yield Finding(
                    self.benchmark.where(key), problem, f"It has {listing(map(str, present))}."
                )
            for run in dict.fromkeys(taken[c] for c in seating.cards_on(host) if c in taken):
                cards = [str(card) for card in seating.cards_on(host) if taken.get(card) == run]
                remedy = f"Wait for it, or: invoke stop {run} --env {self.setup.environment.name}"
                yield Finding(host, f"run {run} has card {listing(cards)}", remedy)

    def _check_files(self, hosts: list[str]) -> Iterator[Finding]:
        """A dry run shows its commands even where the data is yet to come."""
        benchmark = self.benchmark
        self.found = self.runner.on_each(hosts, lambda link: files.look(link, benchmark))
        findings = [
            f for h in hosts for f in files.check(h, self.found[h], benchmark, len(self.seats))
        ]
        if benchmark.values.runmode == "eval":
            try:
                self._find_checkpoint(hosts)
            except InputError as error:
                findings += error.findings
        return (replace(f, severity="warning") if self.is_dry else f for f in findings)

    def _find_checkpoint(self, hosts: list[str]) -> None:
        self.checkpoint = files.to_evaluate(self.runner.link(hosts[0]), self.benchmark)
        pattern = self.checkpoint.pattern
        self.progress.note(f"Evaluating {self.checkpoint.prefix}")
        for host in [] if self.checkpoint.is_here else hosts:
            self.found[host]["checkpoint"] = self.runner.link(host).find(pattern)[pattern]
            if self.program.vendor and not self.found[host]["checkpoint"]:
                raise InputError.at(host, f"has no {self.checkpoint.prefix}", "Copy it there.")


def _with_value(flag: str, values: Mapping[str, str]) -> str:
    name = flag.partition("=")[0]
    return f"{name}={values[name]}" if name in values else flag
