"""NVIDIA GPUs. What nvidia-smi's output means is in runtime/trainops_nvidia/."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from trainops.accelerators.api import Accelerator, Policy
from trainops.config.environment import Environment
from trainops.errors import Finding, InputError, listing
from trainops.plan import Replica
from trainops.remote import gpu
from trainops.remote.gpu import VISIBLE, GpuHost
from trainops_nvidia.cards import Gpu
from trainops_nvidia.survey import holders

PADDLE_CARD = "FLAGS_selected_gpus"


class Nvidia(Accelerator[GpuHost]):
    resource, vendor = GpuHost.resource, "NVIDIA"
    visible_variable = VISIBLE
    no_cards_in_container = ("NVIDIA_VISIBLE_DEVICES", "void")
    presence_test = "command -v nvidia-smi"
    placement_rule = "A replica's cards are all on one host. `invoke gpu.status` shows every card."

    def is_reserved(self, policy: Policy) -> bool:
        return policy.reserves_gpus

    def is_hidden(self, policy: Policy) -> bool:
        return policy.reserves_gpus

    def survey_each(
        self, environment: Environment, hosts: Sequence[str]
    ) -> Mapping[str, GpuHost | InputError]:
        return gpu.survey_each(environment, hosts)

    def warnings(self, host: GpuHost) -> list[Finding]:
        return host.all_warnings()

    def state(self, host: GpuHost, card: int) -> str:
        found = host.cards[card]
        if critical := [fault.problem for fault in found.faults if fault.is_critical]:
            return f"Critical ({critical[0]})"
        if found.mode:
            return f"in {found.mode} mode"
        if found not in host.offered:
            return f"not in this shell's {VISIBLE}"
        return "free" if found.is_idle else f"held by {holders(found)}"

    def choose(self, host: GpuHost, count: int, taken: Collection[int]) -> list[int] | None:
        """Prefer flawless cards, then the largest, then those that drive no screen."""

        def cost(card: Gpu) -> tuple[int, ...]:
            used_mb, total_mb = card.memory_used_mb or 0, card.memory_total_mb or 0
            return len(card.faults), -total_mb, used_mb // 128

        free = [c for c in host.offered if c.is_usable and c.is_idle and c.id not in taken]
        best = sorted(free, key=cost)[:count]
        return [card.id for card in free if card in best] if len(best) == count else None

    def lock(self, host: GpuHost, card: int) -> str:
        """Its UUID, which is the same in every container. A lost card may have none."""
        return host.cards[card].uuid or "GPU-lost"

    def check(
        self, environment: Environment, chosen: Sequence[tuple[GpuHost, Sequence[int]]]
    ) -> list[Finding]:
        findings = [each for host, ids in chosen for each in (*host.warnings, *host.faults(ids))]
        return [*findings, *_differences(chosen)]

    def give(
        self,
        replica: Replica,
        host: GpuHost,
        cards: Sequence[int],
        policy: Policy,
        in_container: Sequence[int] | None = None,
    ) -> Replica:
        # By UUID, since CUDA does not number cards as nvidia-smi does.
        env = replica.env | {VISIBLE: ",".join(self.lock(host, card) for card in cards)}
        if PADDLE_CARD in env:  # It counts among the cards that the process sees.
            env[PADDLE_CARD] = "0"
        return replace(replica, env=env)

    def docker_options(self, host: GpuHost, cards: Sequence[int]) -> list[str]:
        # Docker reads the value as a row of CSV, so the quotes are part of it.
        return [f'--gpus="device={",".join(self.lock(host, card) for card in cards)}"']


def _differences(chosen: Sequence[tuple[GpuHost, Sequence[int]]]) -> Iterator[Finding]:
    where = listing(host.name for host, _ in chosen)
    if len(names := sorted({host.cards[n].name for host, ids in chosen for n in ids})) > 1:
        remedy = "Every rank waits for the slowest card, and must fit the smallest."
        yield Finding(where, f"the cards differ: {listing(names)}", remedy, "warning")
    if len({host.driver for host, _ in chosen}) > 1:
        kinds = listing(f"{host.driver} on {host.name}" for host, _ in chosen)
        remedy = "Bring them to one version: run playbooks/gpu.yml."
        yield Finding(where, f"the drivers differ: {kinds}", remedy, "warning")
