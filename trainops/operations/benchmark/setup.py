"""What a benchmark was asked to do, and the hosts and cards that each size takes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainops.config.benchmark import Benchmark
from trainops.config.environment import Environment
from trainops.config.pool import Pool
from trainops.errors import InputError, did_you_mean
from trainops.operations.benchmark.program import Program
from trainops.runners.ssh.placement import Assignment
from trainops.runners.ssh.runner import SshRunner


@dataclass(frozen=True)
class Setup:
    """All that the sizes of one benchmark have in common."""

    environment: Environment
    benchmark: Benchmark
    program: Program
    in_docker: bool = False
    host: str | None = None
    python: str | None = None
    arguments: Sequence[str] = ()

    def open_runner(self) -> SshRunner:
        """Return a runner with no MaxCompute account and no services: no table is read."""
        environment = replace(self.environment, maxcompute=None)
        return SshRunner(environment.changed(trainops_services={}, trainops_docker=self.in_docker))

    def assignments(self, hardware: str) -> list[Assignment]:
        """Return the host and card of each rank, from the files alone."""
        if hardware == "cluster":
            where, counts = self.benchmark.where("mpirun_ip"), self.benchmark.cluster()
            cards = [(self._host(a, where), c) for a, count in counts.items() for c in range(count)]
        else:
            cards = [(self._single_host(), card) for card in self.benchmark.group(hardware)]
        if len(set(cards)) < len(cards):
            raise InputError.at(where, "mpirun_ip names one host twice", "Name each once.")
        return [
            Assignment("worker", rank, host, (card,)) for rank, (host, card) in enumerate(cards)
        ]

    def _single_host(self) -> str:
        pool, text = Pool(self.environment), self.benchmark.values.mpirun_ip
        if self.host:
            return self._host(self.host, "--host")
        here = (
            h
            for h in pool.hosts
            if pool.environment.inventory.variable(h, "ansible_connection") == "local"
        )
        first = text.partition(":")[0].strip()
        return next(here, None) or self._known().get(first) or pool.hosts[0]

    def _known(self) -> dict[str, str]:
        pool = Pool(self.environment)
        return {pool.address_of(host): host for host in pool.hosts} | {h: h for h in pool.hosts}

    def _host(self, address: str, where: str) -> str:
        if address in (known := self._known()):
            return known[address]
        raise InputError.at(
            where,
            f"{address} is not a training host of environment {self.environment.name}, so it "
            "was not contacted",
            f"{did_you_mean(address, known)}List it under the group npu, or choose another --env.",
        )
