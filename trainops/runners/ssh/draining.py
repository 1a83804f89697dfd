"""Takes a training host out of service. The mark is on the first host, beside the records."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from trainops.errors import Finding, InputError, TrainopsError, did_you_mean, listing
from trainops.progress import Progress
from trainops.runs.record import Record
from trainops_supervisor import host_agent

if TYPE_CHECKING:
    from trainops.runners.ssh.runner import SshRunner


def drain(runner: "SshRunner", host: str, progress: Progress) -> None:
    """Keep new runs off the host, and stop those on it, which gives each its time to save."""
    set_drained(runner, host, True)
    for record in (record for record in runner.store.records() if not record.is_final):
        is_there = host in (*record.hosts, *record.spares) and host in runner.hosts_of(record)
        if is_there and (why := _stop(runner, record, host)):
            remedy = "Wait for it, or stop it. Then drain again."
            progress.warn(Finding(record.id, f"stays on {host}: {why}", remedy, "warning"))


def _stop(runner: "SshRunner", record: Record, host: str) -> str:
    """Return why the run was not stopped, or nothing."""
    try:
        record = runner.observe(record)
        if record.state == "pending":
            return "it is being deployed"
        if record.is_benchmark and not record.is_final:
            return "a benchmark cannot be resumed"
        is_by_a_user = record.state == "stopping" and not record.drained_from
        if not record.is_final:
            runner.stop(record, None if is_by_a_user else host)
    except TrainopsError as error:
        return f"{error.findings[0].where} {error.findings[0].problem}"
    return ""


def stopped_by_drain(runner: "SshRunner", host: str) -> list[Record]:
    found = []
    for record in (record for record in runner.store.records() if host in record.hosts):
        with suppress(TrainopsError):  # Its first host is down, so it cannot be resumed.
            if (record := runner.observe(record)).drained_from == host:
                found.append(runner.wait_for_stop(record, 15))
    return [record for record in found if record.state == "stopped"]


def drained(runner: "SshRunner", hosts: Iterable[str]) -> set[str]:
    paths = marks(runner, hosts)
    texts = runner.store.connection.call(host_agent.read_files, list(paths))
    return {paths[path] for path, text in texts.items() if "true" in text}


def marks(runner: "SshRunner", hosts: Iterable[str]) -> dict[str, str]:
    """Return the files that hold `true` while a host is drained, each with its host."""
    return {_mark(runner, host): host for host in hosts}


def set_drained(runner: "SshRunner", host: str, is_drained: bool) -> None:
    if host not in (hosts := runner.pool.hosts):
        remedy = f"{did_you_mean(host, hosts)}They are {listing(hosts)}."
        raise InputError.at(host, "is not one of the training hosts", remedy)
    content = {"format": 1, "is_drained": is_drained}
    runner.store.connection.call(host_agent.write_json, _mark(runner, host), content)


def _mark(runner: "SshRunner", host: str) -> str:
    return f"{runner.store.remote_root}/drained/{host}.json"
