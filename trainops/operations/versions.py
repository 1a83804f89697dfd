"""The verdict on versions that `check` and `bundle` give: gather the facts, and compare them."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from trainops.checks.versions import Verdict, compare, findings_of, stack_of
from trainops.compatibility.stack import Kind, Machine, Stack
from trainops.compatibility.table import table_of
from trainops.config.cluster import Cluster
from trainops.config.job import Job
from trainops.config.pool import Pool
from trainops.errors import Finding, InputError, TrainopsError, raise_on_errors
from trainops.images import python_env, recipe
from trainops.images.bundle_source import BundleSource
from trainops.images.lock import PLATFORMS
from trainops.images.wanted import wanted_by
from trainops.operations import preview
from trainops.paths import shown
from trainops.provision import facts, hardware
from trainops.provision.npu import supplies
from trainops.provision.platforms import MACHINES
from trainops.runners import open_runner
from trainops.target import Target

KINDS: tuple[Kind, ...] = ("gpu", "npu")
LOCK_PLATFORMS = {machine: name for name, machine in PLATFORMS.items()}


def check(target: Target, offline: bool) -> Verdict:
    """All that `invoke check` finds. Hosts that are out of reach do not hide the verdict."""
    try:
        warnings = preview.check(target, offline)
    except InputError as error:
        more = []
        with suppress(TrainopsError):  # It has failed for the same cause.
            more = of_target(target, offline).findings
        raise type(error)(*error.findings, *more) from error
    verdict = of_target(target, offline)
    return replace(verdict, findings=raise_on_errors(warnings + verdict.findings))


def of_target(target: Target, offline: bool) -> Verdict:
    cluster, kind = Cluster(target.environment), recipe.accelerator(target.job)
    if kind == "cpu":
        return Verdict()
    surveyed = [] if offline else hardware.survey(target.environment, _candidates(cluster, kind))
    site = _Site(cluster, facts.saved_machines(cluster), surveyed, may_resolve=not offline)
    site.add_job(target.job)
    return site.verdict


def of_bundle(cluster: Cluster, known: facts.Facts, jobs: Sequence[Job]) -> Verdict:
    """Compare the supplied files with each other and with the hosts, and then each job."""
    site = _Site(cluster, facts.saved_machines(cluster), known.machines, may_resolve=False)
    if len(known.layouts) == 1:
        site.architectures = {h: MACHINES[p.architecture] for h, p in known.layouts[0].items()}
    for job in jobs:
        site.add_job(job)
    for kind in KINDS:
        site.add_hosts(kind)
    return site.verdict


class _Site:
    def __init__(
        self, cluster: Cluster, saved: list[Machine], surveyed: list[Machine], may_resolve: bool
    ) -> None:
        self.cluster, self.environment = cluster, cluster.environment
        self.may_resolve = may_resolve
        self.known = [saved, hardware.declared(self.environment), surveyed]
        self.table = table_of(self.environment)
        self.architectures: Mapping[str, str] = {}
        self.verdict = Verdict()

    def add_hosts(self, kind: Kind) -> None:
        """A driver that gpu.yml would refuse is an error. What the hosts have already is not."""
        machines = self._machines(kind)
        shown = {host for each in self.verdict.comparisons for host in each.hosts}
        for each in compare(self.table, machines, {}):
            is_supplied = bool(each.machine.kernel_modules)
            self._add(findings_of(self.table, [each], is_supplied))
            found = self._of_installers(replace(each.machine, name=each.hosts[0]))
            self._add(replace(finding, where=each.where) for finding in found)
            if not shown.issuperset(each.hosts):
                self.verdict.comparisons.append(each)

    def add_job(self, job: Job) -> None:
        kind = recipe.accelerator(job)
        if kind == "cpu":
            return
        # Other frameworks' jobs may be running today, whatever the table says.
        is_pytorch = job.spec.framework == "pytorch"
        machines = self._machines(kind) or [Machine(kind, f"environment {self.environment.name}")]
        if open_runner(self.environment, job).uses_images:
            machines = list(self._in_image(job, machines, is_pytorch))
        architectures = {machine.architecture for machine in machines}
        stacks = {name: self._stack(job, name, is_pytorch) for name in architectures}
        comparisons = compare(self.table, machines, stacks, job.name)
        self.verdict.comparisons += [c for c in comparisons if c.stack or c.machine.driver]
        self._add(findings_of(self.table, comparisons, is_pytorch))

    def _add(self, findings: Iterable[Finding]) -> None:
        """Say each problem once, as an error if it is one for anything."""
        found = sorted([*self.verdict.findings, *findings], key=lambda each: each.severity)
        once: dict[tuple[str, str], Finding] = {}
        for finding in found:
            once.setdefault((finding.where, finding.problem), finding)
        self.verdict.findings = list(once.values())

    def _machines(self, kind: Kind) -> list[Machine]:
        """The hosts with these cards, as they will be once the playbooks have run."""
        inventory, machines = self.environment.inventory, []
        members = inventory.members(kind)
        listed = [Machine(kind, host, self.architectures.get(host, "")) for host in members]
        for machine in hardware.merged(listed, *self.known):
            if machine.accelerator != kind or machine.name in self.cluster.retired:
                continue
            try:
                machines.append(self._supplied(machine) if machine.name in members else machine)
            except InputError as error:
                self._add([replace(each, severity="warning") for each in error.findings])
                machines.append(machine)
        return machines

    def _supplied(self, machine: Machine) -> Machine:
        if machine.accelerator == "gpu":
            return hardware.with_gpu_packages(self.cluster, machine)
        return hardware.with_installers(machine, hardware.npu_installers(self.cluster, machine))

    def _of_installers(self, machine: Machine) -> list[Finding]:
        with suppress(InputError):  # It has been reported.
            if machine.accelerator == "npu" and machine.name in self.cluster.npu:
                chosen = hardware.npu_installers(self.cluster, machine)
                return supplies.conflicts_among(self.cluster, machine.name, chosen, self.table)
        return []

    def _in_image(self, job: Job, machines: list[Machine], may_refuse: bool) -> Iterator[Machine]:
        """An image has one architecture, and its own CANN, which its name may say."""
        platform = self.cluster.settings.trainops_platform
        own = MACHINES[platform.partition("/")[2]]
        if all(machine.architecture not in ("", own) for machine in machines):
            theirs = machines[0].architecture
            problem = f"job images are for {platform}, and the cards are in {theirs} hosts"
            remedy = "Set trainops_platform to theirs, and run `invoke lock` for it."
            where = self.environment.where("trainops_platform")
            self._add([Finding(where, problem, remedy, "error" if may_refuse else "warning")])
        base = job.spec.base_image or self.cluster.settings.trainops_base_images.get("npu", "")
        named = re.search(r"(?i)cann[:_-]?(\d+\.\d+\.(?:rc)?\d+)", base)
        stated = {each.name: each.cann for each in self.known[1]}
        for machine in machines:
            cann = named[1].upper() if named else stated.get(machine.name, "")
            cann = cann if machine.accelerator == "npu" else ""
            yield replace(machine, architecture=machine.architecture or own, cann=cann)

    def _stack(self, job: Job, architecture: str, is_pytorch: bool) -> Stack | None:
        stated = MACHINES[self.cluster.settings.trainops_platform.partition("/")[2]]
        platform = LOCK_PLATFORMS.get(architecture or stated, "")
        versions = self._versions(job, platform) if platform and not job.spec.dockerfile else {}
        stack = stack_of(self.table, versions, architecture or stated)
        if not stack and (is_pytorch or "torch" in versions):
            if job.spec.dockerfile:
                why, remedy = "a Dockerfile installs it", "Compare it by docs/operate/versions.md."
            elif versions:
                why, remedy = "its lock does not say what it was built for", "Compare it by hand."
            else:
                why = f"it has no lock for {platform or architecture}"
                remedy = f"Run `invoke lock --job {shown(job.home)} --platform {platform}`."
            problem = f"the job's torch was not compared with the cards, as {why}"
            self._add([Finding(job.where("requirements"), problem, remedy, "warning")])
        return stack

    def _versions(self, job: Job, platform: str) -> dict[str, str]:
        source = BundleSource.of(self.environment)
        if self.may_resolve and not source and wanted_by(job).torch:
            with suppress(TrainopsError):  # The index may be out of reach.
                python_env.lock_for(job, platform)
        return python_env.locked_versions(job, platform, source)


def _candidates(cluster: Cluster, kind: Kind) -> list[str]:
    """The kind's group, or without one all the hosts that could run a job."""
    if members := cluster.environment.inventory.members(kind):
        return members
    uses_trainers = open_runner(cluster.environment).uses_trainers
    return Pool(cluster.environment).hosts if uses_trainers else cluster.nodes
