"""A rank table that the user supplies."""

from collections.abc import Iterator
from pathlib import Path

from trainops.ascend import ranktable
from trainops.checks.npu.chosen import Chosen, cards_of, check_chosen
from trainops.config.text import read_text
from trainops.errors import Finding, InputError, counted
from trainops.paths import shown


def check_ranktable(path: Path | str, chosen: Chosen) -> list[Finding]:
    """Whether a user's table is this job's. Ranks follow the order of `chosen`."""
    where = shown(path)
    if findings := list(check_chosen(chosen)):
        return findings
    try:
        table = ranktable.parse(read_text(Path(path)), where)
    except InputError as error:
        return list(error.findings)
    findings = ranktable.validate(table, where, chosen[0][0].chip)
    if difference := next(_differences(table, chosen), None):
        remedy = f"It may be left from another job. {ranktable.WRITE_AGAIN}"
        findings.append(Finding(where, difference, remedy))
    return findings


def _differences(table: ranktable.RankTable, chosen: Chosen) -> Iterator[str]:
    wanted = list(cards_of(chosen))
    has = _extent(len(table.ranks), len(table.servers))
    if has != (needs := _extent(len(wanted), len({host.name for host, _ in wanted}))):
        yield f"has {has}, and this job has {needs}"
    owners: dict[str, str] = {}
    for (server, rank), (host, card) in zip(table.ranks, wanted, strict=False):
        own = f"and this job's is card {card.id} of {host.name}"
        if rank.device_id != card.id or owners.setdefault(server.id, host.name) != host.name:
            yield f"rank {rank.rank} is card {rank.device_id} of {server.id}, {own}"
        if rank.address and card.address and rank.address != card.address:
            yield f"rank {rank.rank} is at {rank.address}, {own}, at {card.address}"


def _extent(ranks: int, hosts: int) -> str:
    return f"{counted(ranks, 'rank')} on {counted(hosts, 'host')}"
