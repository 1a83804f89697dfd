"""10,000 run records against 1,000: on this machine, behind a host's agent, and in a cluster.

They are copies of a real run's record, under other ids and times.
"""

import json
import statistics
import sys
from collections.abc import Iterator, Sequence
from datetime import timedelta
from pathlib import Path
from typing import Any

from benchmarks.figure import Figure, sized
from benchmarks.scale.site import FLAT, LINEAR, Site, growth
from benchmarks.timing import Cost
from tests.api_server import CONTEXT, NAMESPACE, ApiServer
from trainops.runners.kubernetes.manifests import RUN_LABEL
from trainops.runners.kubernetes.record_summary import MANAGER, SUMMARY
from trainops.runners.kubernetes.records import config_map
from trainops.runs.record import Record

SIZES = sized((1_000, 10_000), (30, 60))
SCRIPT = "import os; print(1, file=open(os.environ['TRAINOPS_OUTPUT_DIR'] + '/model', 'w'))"
UNPRUNED = 20
NAMES = "names only"
"""The target where every record's name is looked at, and few are read."""
STATUS = (("status", "last"), ("status", f"job-{SIZES[0] // 2:05}-"))


def measure() -> Iterator[Figure]:
    with Site(SIZES[0]) as usual, Site(SIZES[1]) as large:
        sites = (usual, large)
        for site in sites:
            site.job(SCRIPT)
            site.this_machine("here")
            site.this_machine("host", trainops_work_dir=str(site.folder / "work"))
        model = Record.model_validate_json(usual.invoke("here", "deploy", "--json"))
        for site in sites:
            _write(site.home / "here", _copies(model, range(site.size)))
            (site.folder / "work").mkdir()
            (site.folder / "work" / "host").symlink_to(site.home / "here")
        yield from _compare(sites, "here", ("runs",), LINEAR, LINEAR)
        for words in (("runs", "--limit=20"), *STATUS, ("deploy",)):
            yield from _compare(sites, "here", words, NAMES, NAMES)
        yield from _compare(sites, "host", STATUS[0], NAMES, NAMES)
        yield from _in_a_cluster(large, model)


def _compare(
    sites: Sequence[Site], env: str, words: Sequence[str], time: str, memory: str
) -> Iterator[Figure]:
    return growth(_title(words, env), [site.cost(env, *words) for site in sites], time, memory)


def _title(words: Sequence[str], env: str) -> str:
    return f"`{' '.join(words)}` ({env}) with {SIZES[1]:,} records, against {SIZES[0]:,}"


def _copies(model: Record, numbers: range) -> Iterator[Record]:
    for number in numbers:
        created = model.created - timedelta(hours=SIZES[1] - number)
        yield model.model_copy(update={"id": f"job-{number:05}-copy", "created": created})


def _write(root: Path, records: Iterator[Record]) -> None:
    for record in records:
        (root / "runs" / record.id).mkdir(parents=True)
        (root / "runs" / record.id / "run.json").write_text(json.dumps(record.as_json(), indent=2))


def _in_a_cluster(site: Site, model: Record) -> Iterator[Figure]:
    """One API server, measured before and after it is filled up."""
    commands = (
        ("runs",),
        ("runs", "--limit=20"),
        *STATUS,
        ("prune", "--older-than=0", "--dry-run"),
    )
    with ApiServer(site.folder / "server") as server:
        _use(site, server)
        site.invoke("cluster", "render", "--out=rendered")
        manifests = (site.folder / "rendered" / "manifests.yml").read_text()
        plans = (record.id for record in _copies(model, range(UNPRUNED)))
        server.create({"metadata": {"name": name, "labels": {RUN_LABEL: name}}} for name in plans)
        costs = []
        for numbers in (range(SIZES[0]), range(*SIZES)):
            server.create((config_map(r, manifests) for r in _copies(model, numbers)), MANAGER)
            costs.append([site.cost("cluster", *words, rounds=1) for words in commands])
        yield from _against_this_machine(site, "records")
    with ApiServer(site.folder / "older server") as server:
        _use(site, server)
        maps = (config_map(record, manifests) for record in _copies(model, range(site.size)))
        server.create(map(_as_released, maps), "kubectl-replace")
        yield from _against_this_machine(site, "released records")
    for words, *pair in zip(commands, *costs, strict=True):
        target = {"runs": LINEAR if len(words) == 1 else NAMES, "prune": FLAT}.get(words[0], NAMES)
        yield from growth(_title(words, "cluster"), pair, target, target)


def _use(site: Site, server: ApiServer) -> None:
    site.cluster(
        "cluster",
        {},
        trainops_kube_context=CONTEXT,
        trainops_kubeconfig=str(server.kubeconfig),
        trainops_namespace=NAMESPACE,
    )


def _as_released(item: dict[str, Any]) -> dict[str, Any]:
    """With no summary."""
    del item["metadata"]["annotations"], item["metadata"]["labels"][SUMMARY]
    return item


def _against_this_machine(site: Site, what: str) -> Iterator[Figure]:
    envs = ("cluster", "here")
    for env in envs:
        if (count := site.invoke(env, "runs").count("-copy ")) != site.size:
            sys.exit(f"`runs` ({env}) listed {count} of {site.size} records")
    rounds = [[site.cost(env, "runs", rounds=1) for env in envs] for _ in range(sized(3, 1))]
    ours, local = (
        Cost(*map(statistics.median, zip(*costs, strict=True)))
        for costs in zip(*rounds, strict=True)
    )
    name = f"`runs` with {site.size:,} {what} in a cluster, against on this machine"
    yield Figure(name, ours.seconds, local.seconds, "s", "2x or less")
    yield Figure("  peak memory", ours.peak, local.peak, "MiB", "2x or less")
