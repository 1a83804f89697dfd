"""The guests' names and addresses. None of them exists outside the guests' own network."""

NAME = "trainops-guests"
SUITE = "trixie"
PLATFORM = "debian-13-amd64"
USER = "ops"

BRIDGE = "guests0"
GATEWAY = "10.216.0.1"
ADDRESSES = {
    "nas": "10.216.0.10",
    "node1": "10.216.0.11",
    "node2": "10.216.0.12",
    "node3": "10.216.0.13",
}
REGISTRY = f"{GATEWAY}:5000"
EXPORT = "/srv/nas"
SQUASHED = "/srv/squashed"
"""An export with the default, root_squash."""


def mac(name):
    return "02:00:" + ":".join(f"{int(part):02x}" for part in ADDRESSES[name].split("."))
