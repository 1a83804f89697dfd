"""Checks that the chosen hosts, cards and toolchains can run one job together."""

from collections.abc import Mapping

from trainops.accelerators import accelerator_of
from trainops.errors import Finding
from trainops.runners.ssh.commands import Toolchain
from trainops.runners.ssh.connection import Connection
from trainops.runners.ssh.placement import Placement
from trainops.runners.ssh.runner import SshRunner


def check_hosts(runner: SshRunner, placement: Placement) -> list[Finding]:
    findings, home = [], runner.store.connection
    work_dir = home.facts.work_dir
    for host, facts in runner.on_each(placement.hosts, lambda host: host.facts).items():
        if facts.work_dir != work_dir:
            problem = f"would keep runs in {facts.work_dir}, and {home.name} in {work_dir}"
            remedy = "Set trainops_work_dir to an absolute path that is writable on every host."
            findings.append(Finding(host, problem, remedy))
        if len(placement.hosts) == 1:
            continue
        if not facts.has_ssh:
            problem = "has no ssh, which a run on several hosts needs"
            remedy = "List it under npu or trainers, and run playbooks/trainers.yml."
            findings.append(Finding(host, problem, remedy))
        address = runner.connection(host).address
        if address == "localhost" or address.startswith("127."):
            remedy = "Set its ansible_host to the address by which they know it."
            findings.append(Finding(host, f"other hosts cannot reach it at {address}", remedy))
    if ring := placement.ring:
        findings += accelerator_of(ring[0][0]).check(runner.environment, ring)
    return findings


def check_toolchains(
    runner: SshRunner, placement: Placement, toolchains: Mapping[str, Toolchain]
) -> list[Finding]:
    def check(host: Connection) -> list[Finding]:
        toolchain, survey = toolchains[host.name], placement.surveys[host.name]
        python, kind = toolchain.trial(host.facts), accelerator_of(survey)
        return kind.check_python(runner.environment, survey, python, toolchain.scripts)

    return [each for found in runner.on_each(placement.surveys, check).values() for each in found]
