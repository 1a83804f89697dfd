"""Whether these hosts can run one job together."""

from collections.abc import Iterator, Sequence

from trainops.errors import Finding
from trainops.runners.ssh.connection import Connection


def check_together(home: Connection, links: Sequence[Connection]) -> Iterator[Finding]:
    """`home` keeps the records."""
    for link in links:
        if link.facts.work_dir != home.facts.work_dir:
            yield Finding(
                link.host,
                f"would keep runs in {link.facts.work_dir}, and {home.host} in "
                f"{home.facts.work_dir}",
                "Set trainops_work_dir to an absolute path that the login user can write on all.",
            )
    for link in links if len(links) > 1 else ():
        if not link.facts.mpirun:
            remedy = "List it under npu or trainers, and run playbooks/trainers.yml."
            yield Finding(link.host, "has no mpirun, which a run on several hosts needs", remedy)
        if link.address == "localhost" or link.address.startswith("127."):
            remedy = "Set its ansible_host to the address by which they know it."
            yield Finding(link.host, f"other hosts cannot reach it at {link.address}", remedy)
