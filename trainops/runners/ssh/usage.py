"""Who holds the training hosts' cards. Processors and memory are not reserved over SSH."""

from collections import defaultdict
from dataclasses import replace

from trainops.accelerators import ACCELERATORS
from trainops.accelerators.api import Host
from trainops.remote.liveness import unreachable
from trainops.remote.surveys import answered, failures
from trainops.runners import cards
from trainops.runners.capacity import Capacity
from trainops.runners.ssh import allocation, draining, waiting
from trainops.runners.ssh.candidates import with_cards
from trainops.runners.ssh.runner import SshRunner


def capacity(runner: SshRunner) -> Capacity:
    down = unreachable(runner.environment, runner.pool.hosts)
    up, warnings = [host for host in runner.pool.hosts if host not in down], [*down.values()]
    by_host: defaultdict[str, list[tuple[Host, cards.Taken]]] = defaultdict(list)
    for kind in ACCELERATORS.values():
        found = kind.survey_each(runner.environment, with_cards(runner, up, kind))
        warnings += failures(found)
        surveys = answered(found)
        for name, taken in allocation.holders(runner, surveys).items():
            by_host[name].append((surveys[name], taken))
    drained, nodes, holdings = draining.drained(runner, up), [], []
    for name in runner.pool.hosts:
        state = "down" if name not in up else "drained" if name in drained else "ready"
        node, held = cards.usage(name, state, by_host[name])
        nodes.append(node)
        holdings += held
    warnings = [replace(finding, severity="warning") for finding in warnings]
    return Capacity(nodes, holdings, list(waiting.waiters(runner)), warnings)
