"""What each trainer's ~/.ssh/trainops/ and authorized_keys must say about the other trainers."""

from collections.abc import Mapping
from typing import Any

from trainops.config.cluster import Cluster
from trainops.templates import render


def files(cluster: Cluster, identities: Mapping[str, Mapping[str, Any] | None]) -> dict[str, Any]:
    """Return the SSH configuration, and each trainer's lines for known_hosts and authorized_keys.

    A trainer with no identity did not answer. Its lines are None, which keeps the old ones.
    """
    peers = []
    known: dict[str, list[str] | None] = {}
    admitted: dict[str, list[str] | None] = {}
    for host in cluster.trainers:
        found = cluster.environment.inventory.resolve(host, ("ansible_port", "ansible_user")).data
        address, identity, alias = cluster.address_of(host), identities.get(host), host.lower()
        peers.append(
            {
                "names": list(dict.fromkeys((address, host))),
                "address": address,
                "port": found.get("ansible_port") or 22,
                "user": found.get("ansible_user") or (identity and identity["user"]),
                "alias": alias,
            }
        )
        known[host] = [f"{alias} {key}" for key in identity["host_keys"]] if identity else None
        admitted[host] = [identity["public_key"]] if identity else None
    config = render("roles/open_mpi/templates/ssh_config.j2", peers=peers)
    return {"config": config, "known_hosts": known, "authorized_keys": admitted}
