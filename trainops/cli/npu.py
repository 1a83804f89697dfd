"""Tasks on Ascend cards."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from trainops.cli.cards import COLUMNS, memory, show_hosts
from trainops.cli.task import (
    findings_json,
    print_findings,
    print_json,
    print_result,
    task,
)
from trainops.errors import Finding, listing, raise_on_errors
from trainops.paths import shown

if TYPE_CHECKING:
    from trainops.ascend.host import Card, NpuHost
    from trainops.ascend.smi import Chip

HOSTS = "Inventory names, with commas. Default: the group npu."


@task(from_="A file that holds the output of `npu-smi info`. No host is contacted.", hosts=HOSTS)
def status(
    env: str = "local", hosts: str | None = None, from_: str | None = None, json: bool = False
) -> int:
    """Show each card's health, memory, address and holders.

    Example: invoke npu.status --env prod
    """
    if from_ is not None:
        _show_saved(Path(from_).expanduser(), json)
        return 0
    from trainops.accelerators import ASCEND

    return show_hosts(ASCEND, env, hosts, _as_json if json else None, _show_host)


@task(
    changes=True,
    hosts=HOSTS,
    cards="The cards to use on each host, such as 0-3 or 4,5. Default: all.",
    conf="ADDRESS=FILE: a host's address and its hccn.conf, in place of asking. May be repeated.",
    from_="A table to convert from the old group_list format.",
    check="A table to validate. With --hosts, --cards or --conf, also that it is for those cards.",
    chip="910, 910b and so on, where no host is asked.",
    out="The file to write. Default: standard output.",
)
def ranktable(
    env: str = "local",
    hosts: str | None = None,
    cards: str | None = None,
    conf: Sequence[str] = (),
    from_: str | None = None,
    check: str | None = None,
    chip: str | None = None,
    out: str | None = None,
    json: bool = False,
) -> None:
    """Write, convert or validate a rank table.

    Example: invoke npu.ranktable --env prod --hosts npu1,npu2 --cards 0-3 --out ranks.json
    """
    from trainops.operations import npu

    flags = {"hosts": hosts, "cards": cards, "conf": conf or None, "from": from_, "check": check}
    _refuse_clashes({flag for flag, value in (flags | {"out": out}).items() if value is not None})
    chip = npu.known_chip(chip)

    def chosen() -> npu.Chosen:
        found = npu.hosts_from_confs(conf, chip) if conf else _survey(env, hosts)
        return npu.choice(found, cards)

    if check is not None:
        path = Path(check).expanduser()
        if hosts or cards or conf:
            from trainops.checks.npu import check_ranktable

            _show_verdict(path, check_ranktable(path, chosen()), json)
        else:
            _show_verdict(path, npu.check_file(path, chip), json)
    elif from_ is not None:
        _write(*npu.converted(Path(from_).expanduser(), chip), out, json)
    else:
        table, warnings = npu.table_for(chosen())
        _write(table.as_json(), warnings, out, json)


def _refuse_clashes(given: set[str]) -> None:
    clashes = {"from": {"hosts", "cards", "conf", "check"}, "conf": {"hosts"}, "check": {"out"}}
    raise_on_errors(
        Finding(f"--{flag}", f"cannot go with --{other}", "Leave one of them out.")
        for flag in sorted(given)
        for other in sorted(clashes.get(flag, set()) & given)
    )


def _survey(env: str, hosts: str | None) -> "list[NpuHost]":
    from trainops.accelerators import ASCEND
    from trainops.config.environment import open_environment
    from trainops.operations.cards import host_names
    from trainops.remote.npu import survey

    environment = open_environment(env)
    return list(survey(environment, host_names(ASCEND, environment, hosts)).values())


def _write(table: object, warnings: list[Finding], out: str | None, as_json: bool) -> None:
    print_findings(warnings)
    if out is not None:
        path = Path(out).expanduser()
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("w") as file, redirect_stdout(file):
            print_json(table)
        print(f"Wrote {shown(path)}", file=sys.stderr)
    if out is None or as_json:
        print_json(table)


def _show_verdict(path: Path, findings: list[Finding], as_json: bool) -> None:
    print_findings(warnings := raise_on_errors(findings))
    print_result(as_json, findings_json(warnings), f"{shown(path)} is a valid rank table.")


def _show_saved(path: Path, as_json: bool) -> None:
    from trainops.ascend import smi
    from trainops.config.text import read_text

    info = smi.parse_info(read_text(path), shown(path))
    if as_json:
        print_json(info.as_json())
    else:
        from trainops.cli import show

        print(f"Driver {info.driver or 'unknown'}")
        show.table([COLUMNS, *(_cells(chip) for chip in info.chips)])
    if not info.lists_processes:
        problem = "does not list the processes of every card, so a busy one may look idle"
        remedy = "Old drivers print none. With a newer one, the file may be cut short."
        print_findings([Finding(shown(path), problem, remedy, "warning")])


def _show_host(host: "NpuHost") -> None:
    from trainops.cli import show

    links = {True: "up", False: "down", None: "-"}
    firmware = f", firmware {host.firmware}" if host.firmware else ""
    print(f"{host.name} ({host.address}): {host.chip}, driver {host.driver}{firmware}")
    rows = (
        (*_cells(card, card.containers), card.address or "-", links[card.link_up])
        for card in host.cards.values()
    )
    show.table([(*COLUMNS, "ADDRESS", "LINK"), *rows], indent="  ")


def _cells(card: "Card | Chip", containers: Sequence[str] = ()) -> tuple[str, ...]:
    used = memory(card.memory_used_mb, card.memory_total_mb)
    holders = [*(f"pid {pid}" for pid in card.pids), *(f"container {c}" for c in containers)]
    return str(card.id), card.name, card.health, used, listing(holders) if holders else "-"


def _as_json(host: "NpuHost") -> dict[str, object]:
    chips = [asdict(card) for card in host.cards.values()]
    for chip in chips:
        del chip["port_problem"]
    names = ("name", "address", "chip", "driver", "firmware")
    return {name: getattr(host, name) for name in names} | {"chips": chips}
