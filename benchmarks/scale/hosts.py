"""An inventory of 500 hosts against one of 50. No host is contacted."""

from collections.abc import Iterator

from benchmarks.figure import Figure, sized
from benchmarks.scale.site import LINEAR, Site, growth

SIZES = sized((50, 500), (2, 20))


def measure() -> Iterator[Figure]:
    with Site(SIZES[0]) as usual, Site(SIZES[1]) as large:
        for site in (usual, large):
            _write(site)
        for words in (("check", "--offline"), ("render", "--out=rendered")):
            name = f"`{' '.join(words)}` with {large.size} hosts, against {usual.size}"
            costs = [site.cost("site", *words) for site in (usual, large)]
            yield from growth(name, costs, LINEAR, LINEAR)


def _write(site: Site) -> None:
    """Each host has a file of its own, and Jinja makes its address."""
    first, *others = names = [f"node{number}" for number in range(site.size)]
    for number, name in enumerate(names):
        site.write(f"site/host_vars/{name}.yml", f"rack: {number // 20}\nslot: {number % 20 + 1}\n")
    site.job("")
    site.cluster(
        "site",
        {"control_plane": {"hosts": {first: None}}, "workers": {"hosts": dict.fromkeys(others)}},
        ansible_host="127.1.{{ rack }}.{{ slot }}",
        ansible_user="{{ lookup('env', 'USER') or 'ops' }}",
        trainops_pod_cidr="10.128.0.0/14",
    )
