"""Asking many hosts about their cards at once. One host's error does not hide the others."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, did_you_mean, listing, raise_on_errors
from trainops.remote.ssh import Ssh

T = TypeVar("T")


def survey_with(
    environment: Environment, hosts: Sequence[str], survey_host: Callable[[Ssh, str], T]
) -> dict[str, T | InputError]:
    """Call `survey_host` with each host's connection and address."""
    known = environment.inventory.hosts
    raise_on_errors(
        Finding(
            host, "is not in the inventory", f"{did_you_mean(host, known)}It has {listing(known)}."
        )
        for host in hosts
        if host not in (*known, "localhost")
    )
    addresses = {host: environment.inventory.variable(host, "ansible_host") for host in hosts}
    return on_each(
        environment,
        hosts,
        lambda ssh: survey_host(ssh, addresses[ssh.host] or ssh.destination or "127.0.0.1"),
    )


def answered(found: Mapping[str, T | InputError]) -> dict[str, T]:
    return {name: each for name, each in found.items() if not isinstance(each, InputError)}


def failures(found: Mapping[str, object]) -> list[Finding]:
    return [f for each in found.values() if isinstance(each, InputError) for f in each.findings]


def on_each(
    environment: Environment, hosts: Iterable[str], work: Callable[[Ssh], T]
) -> dict[str, T | InputError]:
    """Call `work` for each host in parallel. Return each host's result or its error."""

    def attempt(ssh: Ssh | InputError) -> T | InputError:
        try:
            return ssh if isinstance(ssh, InputError) else work(ssh)
        except InputError as error:
            return error

    # Ansible makes no promise about threads, so variables are resolved first.
    connections: dict[str, Ssh | InputError] = {}
    for host in hosts:
        try:
            connections[host] = Ssh.to(environment, host)
        except InputError as error:
            connections[host] = error
    with ThreadPoolExecutor(max_workers=64) as pool:
        return dict(zip(connections, pool.map(attempt, connections.values()), strict=True))
