"""Ascend NPUs. Their rules are in trainops/ascend/, and their preflight in checks/npu/."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from trainops.accelerators.api import Accelerator, Policy
from trainops.ascend import ranktable, topology
from trainops.ascend.host import NpuHost
from trainops.checks.npu import check_cann, check_cards
from trainops.config.environment import Environment
from trainops.errors import Finding, InputError
from trainops.plan import Replica
from trainops.remote import npu


class Ascend(Accelerator[NpuHost]):
    resource, vendor = NpuHost.resource, "Ascend"
    visible_variable = "ASCEND_RT_VISIBLE_DEVICES"
    no_cards_in_container = ("ASCEND_VISIBLE_DEVICES", "")
    presence_test = "test -e /dev/davinci_manager"
    needs_group = needs_even_hosts = True
    placement_rule = (
        "A run takes 1, 2, 4 or 8 cards on each host, and on a 910 up to 4 must lie within 0-3 or "
        "4-7."
    )

    def is_reserved(self, policy: Policy) -> bool:
        return True

    def is_hidden(self, policy: Policy) -> bool:
        return policy.sets_own_ranks

    def survey_each(
        self, environment: Environment, hosts: Sequence[str]
    ) -> Mapping[str, NpuHost | InputError]:
        return npu.survey_each(environment, hosts)

    def warnings(self, host: NpuHost) -> list[Finding]:
        return [*host.warnings, *host.port_warnings()]

    def choose(self, host: NpuHost, count: int, taken: Collection[int]) -> list[int] | None:
        return topology.choose(host, count, taken)

    def lock(self, host: NpuHost, card: int) -> int:
        return card

    def check(
        self, environment: Environment, chosen: Sequence[tuple[NpuHost, Sequence[int]]]
    ) -> list[Finding]:
        return check_cards(environment, chosen)

    def check_python(
        self, environment: Environment, host: NpuHost, python: Sequence[str], scripts: Sequence[str]
    ) -> list[Finding]:
        return check_cann(environment, replace(host, env_scripts=list(scripts)), python)

    def rank_table(self, ranks: Sequence[tuple[NpuHost, int]]) -> dict[str, object]:
        return dict(ranktable.for_ranks(ranks).as_json())

    def give(
        self,
        replica: Replica,
        host: NpuHost,
        cards: Sequence[int],
        policy: Policy,
        in_container: Sequence[int] | None = None,
    ) -> Replica:
        # CANN counts the cards that it can see from 0, and a container sees only its own.
        seen = sorted(in_container or ())
        logical = [seen.index(card) if seen else host.cards[card].logical_id for card in cards]
        visible = {self.visible_variable: ",".join(map(str, sorted(logical)))}
        if policy.sets_own_ranks:
            env = visible
        elif len(cards) > 1:
            env = {"DEVICE_ID": str(cards[0]), "ASCEND_DEVICE_ID": "0"} | visible
        else:
            env = {"DEVICE_ID": str(cards[0]), "ASCEND_DEVICE_ID": str(logical[0])}
        cpus = {cpu for card in cards if card in host.cards for cpu in host.cards[card].cpus}
        return replace(replica, env=env | replica.env, cpus=sorted(cpus))

    def docker_options(self, host: NpuHost, cards: Sequence[int]) -> list[str]:
        return [f"--device={device}" for device in host.devices(cards)]
