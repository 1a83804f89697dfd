"""Jinja filters for the roles. Each is documented in the YAML file of its name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from trainops.provision.registry import htpasswd


def etcd_peers(hosts: Iterable[Mapping[str, Any]]) -> str:
    return ",".join(
        f"{host['inventory_hostname'].lower()}=https://"
        f"{host.get('kubernetes_node_ip') or host['trainops_host']['address']}:2380"
        for host in hosts
    )


def by_host(
    hosts: Iterable[str], hostvars: Mapping[str, Any], variable: str, default: Any = None
) -> dict[str, Any]:
    def value_of(host: str) -> Any:
        value = hostvars[host]
        for key in variable.split("."):
            if key not in value:
                return default
            value = value[key]
        return value

    return {host: value_of(host) for host in hosts}


def outside_limit(hosts: Iterable[str], play_hosts: Sequence[str], current: str) -> list[str]:
    if current != play_hosts[0]:
        return []
    inside = set(play_hosts)
    return [host for host in hosts if host not in inside]


def identities(results: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    return {result["item"]: result["identity"] for result in results if result.get("identity")}


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {
            "etcd_peers": etcd_peers,
            "htpasswd": htpasswd,
            "trainops_by_host": by_host,
            "trainops_identities": identities,
            "trainops_outside_limit": outside_limit,
        }
