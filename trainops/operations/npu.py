"""Rank tables from an inventory's hosts, from hccn.conf files, and from the old format."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from trainops.ascend import hccn, ranktable
from trainops.ascend.host import Card, NpuHost
from trainops.ascend.pci import CHIPS
from trainops.ascend.ranktable import RankTable
from trainops.config.text import read_text
from trainops.errors import Finding, InputError, did_you_mean, listing, raise_on_errors
from trainops.paths import shown

Chosen = list[tuple[NpuHost, list[int]]]


def known_chip(chip: str | None) -> str | None:
    if chip is None or chip.lower() in CHIPS.values():
        return chip and chip.lower()
    chips = list(dict.fromkeys(CHIPS.values()))
    remedy = f"{did_you_mean(chip, chips)}Chips are {listing(chips)}."
    raise InputError.at("--chip", f'there is no chip "{chip}"', remedy)


def choice(hosts: Sequence[NpuHost], cards: str | None) -> Chosen:
    """Choose the same cards on each host, such as `0-3` or `4,5`. By default, all of them."""
    if cards is None:
        return [(host, sorted(host.cards)) for host in hosts]
    spans = [re.fullmatch(r"(\d{1,3})(?:-(\d{1,3}))?", w) for w in cards.replace(",", " ").split()]
    ranges = [range(int(s[1]), int(s[2] or s[1]) + 1) if s else range(0) for s in spans]
    if not (ranges and all(ranges)):
        raise InputError.at("--cards", f'"{cards}" is not a list of ids', "Write 0-3, or 4,5.")
    return [(host, [card for span in ranges for card in span]) for host in hosts]


def hosts_from_confs(confs: Sequence[str], chip: str | None) -> list[NpuHost]:
    """Read hosts from hccn.conf files given as ADDRESS=FILE. A single file needs no address."""
    if chip is None:
        remedy = "Add --chip 910 or --chip 910b. The table's version and the ring rules follow it."
        raise InputError.at("--conf", "an hccn.conf does not say which chip it is for", remedy)
    hosts = {}
    for conf in confs:
        is_named = "=" in conf and not Path(conf).exists()
        address, file = conf.split("=", 1) if is_named else ("", conf)
        if len(confs) > 1 and (not address or address in hosts):
            remedy = "Give each as --conf ADDRESS=FILE, with the host's address."
            raise InputError.at("--conf", f"{file} has no host address of its own", remedy)
        path = Path(file).expanduser()
        ports = hccn.parse_conf(read_text(path), shown(path))
        if not any(port.address for port in ports.values()):
            remedy = "Copy /etc/hccn.conf. For a host whose cards need no addresses, use --env."
            raise InputError.at(shown(path), "gives no card an address", remedy)
        cards = {
            card: Card(card, n, chip, "UNKNOWN", address=port.address, saved_address=port.address)
            for n, (card, port) in enumerate(ports.items())
        }
        hosts[address] = NpuHost(address or shown(path), address or "127.0.0.1", chip, cards)
    return list(hosts.values())


def table_for(chosen: Chosen) -> tuple[RankTable, list[Finding]]:
    """Return the rank table and warnings. Cards may be busy: a table is often written ahead."""
    from trainops.checks.npu import check_layout

    warnings = raise_on_errors(check_layout(chosen))
    table = ranktable.for_ranks([(host, card) for host, ids in chosen for card in ids])
    return table, warnings


def check_file(path: Path, chip: str | None) -> list[Finding]:
    try:
        return ranktable.validate(ranktable.parse(read_text(path), shown(path)), shown(path), chip)
    except InputError as error:
        return list(error.findings)


def converted(path: Path, chip: str | None) -> tuple[object, list[Finding]]:
    """Convert an old table to today's format. A current one keeps all its keys."""
    text = read_text(path)
    table = ranktable.parse(text, shown(path))
    is_old = table.version == ranktable.OLD
    if is_old:
        table = ranktable.for_chip(table.servers, chip or table.chip, shown(path))
    warnings = raise_on_errors(ranktable.validate(table, shown(path), chip))
    return table.as_json() if is_old else json.loads(text), warnings
