"""Tasks on NVIDIA cards."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from trainops.cli import cards
from trainops.cli.printable import printable
from trainops.cli.task import print_findings, print_json, task
from trainops.errors import listing
from trainops.paths import shown

if TYPE_CHECKING:
    from trainops.remote.gpu import GpuHost
    from trainops_nvidia.cards import Gpu


@task(
    from_="A file that holds the output of `nvidia-smi`, alone, with -q, or with --query-gpu. No "
    "host is contacted.",
    hosts="Inventory names, with commas. Default: the group gpu, or in `local` this machine.",
)
def status(
    env: str = "local", hosts: str | None = None, from_: str | None = None, json: bool = False
) -> int:
    """Show each card's health, memory and holders.

    Example: invoke gpu.status --env prod
    """
    if from_ is not None:
        _show_saved(Path(from_).expanduser(), json)
        return 0
    from trainops.accelerators import NVIDIA

    return cards.show_hosts(NVIDIA, env, hosts, _as_json if json else None, _show_host)


def _show_saved(path: Path, as_json: bool) -> None:
    from trainops.config.text import read_text
    from trainops.remote.gpu import parse

    host = parse(read_text(path), shown(path))
    if as_json:
        about = {"driver": host.driver, "cuda": host.cuda, "chips": _chips(host)}
        print_json(about | cards.document_of(host.all_warnings()))
    else:
        print(f"Driver {_versions(host)}")
        _show_cards(host.cards.values(), "")
    print_findings(host.all_warnings())


def _show_host(host: "GpuHost") -> None:
    print(f"{host.name} ({host.address}): driver {_versions(host)}")
    _show_cards(host.cards.values(), "  ")


def _versions(host: "GpuHost") -> str:
    return printable(host.driver or "unknown") + (f", CUDA {host.cuda}" if host.cuda else "")


def _show_cards(gpus: "Iterable[Gpu]", indent: str) -> None:
    from trainops.cli import show

    def row(card: "Gpu") -> tuple[str, ...]:
        name = card.name + (f" ({card.mode})" if card.mode else "")
        memory = cards.memory(card.memory_used_mb, card.memory_total_mb)
        unseen = "-" if card.is_idle else "unseen processes"
        holders = listing(f"pid {pid}" for pid in card.pids) if card.pids else unseen
        return str(card.id), printable(name), card.health, memory, holders

    show.table([cards.COLUMNS, *map(row, gpus)], indent=indent)


def _chips(host: "GpuHost") -> list[dict[str, object]]:
    return [card.as_json() for card in host.cards.values()]


def _as_json(host: "GpuHost") -> dict[str, object]:
    names = ("name", "address", "chip", "driver", "cuda")
    return {name: getattr(host, name) for name in names} | {"chips": _chips(host)}
