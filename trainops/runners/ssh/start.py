"""Starts a run on its hosts: a request file on each, and then one command on the first."""

import secrets
import time
from collections.abc import Mapping
from dataclasses import replace

from trainops.config.environment import Environment
from trainops.plan import LOOPBACK, Channel, Plan
from trainops.runners.ssh import commands
from trainops.runners.ssh.commands import SECRETS_IN_CONTAINER, Toolchain
from trainops.runners.ssh.placement import Placement
from trainops.runners.ssh.runner import SshRunner
from trainops.runs.record import Record
from trainops.runs.secrets import needed_files, secret_files, secret_variables
from trainops_supervisor import host_agent
from trainops_supervisor.folder import Json

START_SECONDS = 120
BROKEN_GRACE_SECONDS = 10


def start(runner: SshRunner, record: Record, requests: Mapping[str, Json]) -> None:
    """Return once the run's own processes hold its cards, or have failed to take them."""
    run_dir, path = runner.store.run_dir(record.id), f"{commands.secrets_dir(record)}.json"
    runner.on_each(requests, lambda c: c.call(host_agent.write_secret, path, requests[c.name]))
    connections = [runner.connection(host) for host in record.hosts]
    hosts = {connection.address: connection.facts for connection in connections}
    command = commands.on_every_host(hosts, f"{run_dir}/runtime", path)
    connections[0].call(host_agent.start, command, run_dir, f"{run_dir}/alive")
    deadline = time.monotonic() + START_SECONDS
    for connection in connections:  # A host deletes its request once it has its cards.
        while connection.find(path) and runner.is_alive(record) and time.monotonic() < deadline:
            time.sleep(0.05)
        connection.call(host_agent.release, host_agent.CARDS)


def host_requests(
    runner: SshRunner,
    record: Record,
    plan: Plan,
    placement: Placement,
    toolchains: Mapping[str, Toolchain],
    served: tuple[Environment, list[Json]],
) -> dict[str, Json]:
    """Return what trainops_supervisor.host reads, for each host."""
    environment, services = served
    run_dir, lead = runner.store.run_dir(record.id), runner.lead(record)
    secrets_dir = commands.secrets_dir(record)
    if record.in_docker:
        secrets_dir = f"{SECRETS_IN_CONTAINER}/secrets"
    names = {h: [a.name for a in placement.assignments if a.host == h] for h in record.hosts}
    relayed = [name for host in record.hosts[1:] for name in names[host]]
    channel = LOOPBACK if record.replicas > 1 else None
    if relayed:
        (port,) = lead.call(host_agent.free_ports, 1)
        channel = Channel(lead.address, port, lead.facts.own_address, relayed)
    plan = replace(
        plan,
        env={"PYTHONNOUSERSITE": "1", **secret_variables(environment, secrets_dir), **plan.env},
        broken_grace_seconds=BROKEN_GRACE_SECONDS,
        start_seconds=START_SECONDS,
        channel=channel,
    )
    token = secrets.token_hex(32)
    name = commands.container_name(record)
    requests, content = {}, plan.as_json() | {"secrets_dir": secrets_dir}
    for number, host in enumerate(record.hosts):
        # Every other host keeps its files apart, so that it works the same on shared storage.
        own = f"{run_dir}/hosts/{number}-{record.launch}" if number else run_dir
        facts = runner.connection(host).facts
        accounts = needed_files(bool(environment.maxcompute), plan.replicas[0].name in names[host])
        requests[host] = {
            "host": host,
            "run": record.id,
            "run_dir": run_dir,
            "alive": f"{own}/alive",
            "cards": placement.locks_on(host),
            "plan": content,
            "token": token,
            "relayed": [] if number else relayed,
            "command": commands.keeper(toolchains[host], facts, f"{run_dir}/runtime", name),
            "in_container": record.in_docker,
            "keeper": {
                "run_dir": own,
                "launch": record.launch,
                "replicas": names[host],
                "services": services,
                "secrets_dir": secrets_dir,
                "secret_files": secret_files(environment, accounts),
            },
        }
    return requests
