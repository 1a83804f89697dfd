"""What `hccn_tool` prints of a card's network port, and the file in which it saves its settings."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from ipaddress import ip_address

from trainops.ascend.output import last_line, lines_of, not_understood
from trainops.errors import InputError

TOOL = "hccn_tool"
FAILURES = {
    "is busy": "Another program keeps calling hccn_tool. Wait for it, or stop it.",
    "permission denied": "Connect as root or as a user with sudo, and set ansible_become_password "
    "if sudo asks for one.",
    "invalid device id": "Compare the card's id with `npu-smi info`.",
    "is conflicted": "Choose an address outside 192.168.0.0/21, which the cards reserve.",
    "configured is invalid": "Check the address and its netmask.",
    "segment of configured gateway": "Choose a gateway in the card's own subnet.",
}


@dataclass(frozen=True)
class Port:
    address: str | None = None
    netmask: str | None = None
    gateway: str | None = None
    netdetect: str | None = None
    others: tuple[tuple[str, str], ...] = field(default=(), compare=False)
    """The rest of a card's lines in hccn.conf. Keys may repeat."""


@dataclass(frozen=True)
class Ping:
    sent: int
    received: int

    @property
    def loss_percent(self) -> float:
        return 100 * (1 - self.received / self.sent) if self.sent else 100


def is_address(text: str) -> bool:
    try:
        return not ip_address(text).is_unspecified
    except ValueError:
        return False


def parse_ip(text: str, where: str = TOOL) -> Port:
    """Parse `-ip -g` from stdout and stderr. A card with no address gives an empty Port."""
    if "no ip was preset" in text:
        return Port()
    address = _find(r"ipaddr *: *([\d.]+)$", text, where, "address")[1]
    if address == "0.0.0.0":
        return Port()
    if not is_address(address):
        raise not_understood(where, "address", address)
    return Port(address, _find(r"netmask *: *([\d.]+)$", text, where, "netmask")[1])


def parse_gateway(text: str, where: str = TOOL) -> str | None:
    if "no gateway was preset" in text:
        return None
    return _find(r"default gateway *: *([\d.]+)", text, where, "gateway")[1]


def parse_netdetect(text: str, where: str = TOOL) -> str | None:
    address = _find(r"netdetect addr\w* *: *([\d.]+)", text, where, "netdetect address")[1]
    return address if is_address(address) else None


def parse_link(text: str, where: str = TOOL) -> bool:
    """Whether the link is up."""
    return _find(r"link status *: *(up|down)\b", text, where, "link status")[1].lower() == "up"


def parse_tls(text: str, where: str = TOOL) -> bool:
    """Whether TLS is switched on."""
    return _find(r"tls switch *\[([01])\]", text, where, "TLS switch")[1] == "1"


def parse_ping(text: str, where: str = TOOL) -> Ping:
    if "transmitted" not in text and re.search("recv time out|Host Unreachable", text):
        return Ping(len(re.findall("recv |Host Unreachable", text)), text.count("recv seq"))
    found = _find(r"(\d+) packets transmitted, *(\d+) received", text, where, "ping result")
    return Ping(int(found[1]), int(found[2]))


def parse_conf(text: str, where: str = "/etc/hccn.conf") -> dict[int, Port]:
    """Parse hccn.conf into each card's port, by physical id."""
    own: dict[int, dict[str, str]] = defaultdict(dict)
    others: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for number, line in enumerate(lines_of(text), 1):
        found = re.fullmatch(r"(\w+)_(\d+) *= *(.*)", line)
        if not found:
            if line and not re.match(r"[#;]|\w+ *=", line):
                remedy = "Lines look like address_0=192.168.100.101."
                raise InputError.at(f"{where}:{number}", "is not KEY_CARD=VALUE", remedy)
            continue
        key, card, value = found[1].lower(), int(found[2]), found[3]
        if key not in ("address", "netmask", "gateway", "netdetect"):
            others[card].append((found[1], value.strip("\"'")))
        elif (value := re.sub(r" +#.*", "", value).strip("\"'")) not in ("", "0.0.0.0"):
            if not is_address(value):
                problem = f'{key}_{card} is "{last_line(value)}", which is not an address'
                raise InputError.at(f"{where}:{number}", problem, "Fix the line.")
            if own[card].setdefault(key, value) != value:
                problem = f"{key}_{card} is both {own[card][key]} and {value}"
                raise InputError.at(f"{where}:{number}", problem, "Keep one of the two lines.")
    cards = sorted({*own, *others})
    return {card: Port(**own[card], others=tuple(others[card])) for card in cards}


def _find(pattern: str, text: str, where: str, wanted: str) -> re.Match[str]:
    if found := re.search(pattern, "\n".join(lines_of(text)), re.IGNORECASE | re.MULTILINE):
        return found
    for sign, remedy in FAILURES.items():
        if sign in text.lower():
            raise InputError.at(where, f"{TOOL} failed: {last_line(text)}", remedy)
    raise not_understood(where, wanted, text)
