"""1,024 ranks against 104, eight to a host: their table, and the plan of a job with as many."""

from collections.abc import Iterator

from benchmarks.figure import Figure, sized
from benchmarks.scale.site import LINEAR, Site, growth

SIZES = sized((104, 1024), (16, 32))
CARDS = 8


def measure() -> Iterator[Figure]:
    with Site(SIZES[0]) as usual, Site(SIZES[1]) as large:
        sites = (usual, large)
        commands = [_prepare(site) for site in sites]
        for name in commands[0]:
            costs = [s.cost("site", *own[name]) for s, own in zip(sites, commands, strict=True)]
            title = f"{name} {large.size:,} ranks, against {usual.size}"
            yield from growth(title, costs, LINEAR, LINEAR)
        sizes = [(site.folder / "rendered" / "manifests.yml").stat().st_size for site in sites]
        yield Figure("  its manifests", sizes[1] / 1024, sizes[0] / 1024, "KiB", LINEAR)


def _prepare(site: Site) -> dict[str, list[str]]:
    confs = []
    for host in range(1, site.size // CARDS + 1):
        lines = (
            f"address_{card}=127.{100 + card % 4}.{host}.{card + 1}\n" for card in range(CARDS)
        )
        confs.append(f"--conf=127.1.0.{host}={site.write(f'hccn/{host}.conf', ''.join(lines))}")
    site.job("", replicas={"worker": site.size})
    site.cluster("site", {"control_plane": {"hosts": {"node1": {"ansible_host": "127.1.0.1"}}}})
    return {
        "Making a table of": ["npu.ranktable", "--chip=910", *confs, "--out=ranks.json"],
        "Checking a table of": ["npu.ranktable", "--chip=910", "--check=ranks.json"],
        "Rendering the plan of": ["render", "--out=rendered"],
    }
