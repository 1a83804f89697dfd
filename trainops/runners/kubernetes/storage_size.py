"""The storage pod's requests and limits, fitted to a namespace's LimitRanges and quotas.

The Role may read neither, but the server's refusal of a pod states the rule that it broke.
"""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from trainops.remote.kubectl import Reply
from trainops.runners.kubernetes import refusals
from trainops.runners.kubernetes.manifests import Object
from trainops.runners.kubernetes.quantities import QUANTITY, amounts, written

SMALLEST = amounts({"cpu": "10m", "memory": "64Mi"})
ENOUGH = amounts({"cpu": "200m", "memory": "256Mi"})
LARGEST = amounts({"cpu": "1", "memory": "1Gi"})
STEP = amounts({"cpu": "1m", "memory": "1Mi"})
RULES = {
    "least": (r"minimum (cpu|memory) usage per \w+ is ", max),
    "most": (r"maximum (cpu|memory) usage per \w+ is ", min),
    "ratio": (r"(cpu|memory) max limit to request ratio per \w+ is ", min),
}
MOST_TRIES = 8


@dataclass(frozen=True)
class Size:
    """What is known of the rules, in thousandths."""

    least: Mapping[str, int] = field(default_factory=dict)
    most: Mapping[str, int] = field(default_factory=dict)
    ratio: Mapping[str, int] = field(default_factory=dict)
    room: Mapping[str, int] = field(default_factory=dict)
    """What quotas leave, by names such as limits.cpu."""

    def resources(self) -> Object:
        sizes = {resource: self._amounts(resource) for resource in SMALLEST}
        return {
            "requests": {resource: written(request) for resource, (request, _) in sizes.items()},
            "limits": {resource: written(limit) for resource, (_, limit) in sizes.items()},
        }

    def within(self, room: Mapping[str, int]) -> "Size":
        known = dict(self.room)
        for name, left in room.items():
            key = f"requests.{name}" if name in SMALLEST else name
            known[key] = max(0, min(left, known.get(key, left)))
        return replace(self, room=known)

    def smallest(self) -> "Size":
        return self.within({name: 0 for each in SMALLEST for name in (each, f"limits.{each}")})

    def after(self, refusal: str) -> "Size":
        """Return the size that also keeps the rules that a refusal states."""
        if found := refusals.exceeded(refusal):
            quota, asked = found
            return self.within({name: quota.left(name) for name in asked})
        rules = {name: dict(getattr(self, name)) for name in RULES}
        for name, (words, stricter) in RULES.items():
            for resource, *number in re.findall(words + QUANTITY, refusal):
                amount = amounts({resource: "".join(number)})[resource]
                rules[name][resource] = stricter(amount, rules[name].get(resource, amount))
        return replace(self, **rules)

    def _amounts(self, resource: str) -> tuple[int, int]:
        least, step = self.least.get(resource, 0), STEP[resource]
        most = self.most.get(resource, max(least, LARGEST[resource]))
        floor = min(max(SMALLEST[resource], least), most)
        limit = LARGEST[resource]
        if (left := self.room.get(f"limits.{resource}")) is not None:
            # Half is left for the pod of another command, such as `stop`.
            limit = min(limit, left // 2 // step * step)
        limit = min(max(limit, floor), most)
        request, ratio = floor, self.ratio.get(resource)
        if ratio:
            request = max(request, min(limit * 1000 // ratio // step * step, ENOUGH[resource]))
        request = max(min(request, self.room.get(f"requests.{resource}", request)), least)
        if ratio:
            request = max(request, min(floor, (floor * 1000 // ratio // step + 1) * step))
            # Just below the ratio, since the server divides in floating point.
            limit = min(limit, max(request, floor, (request * ratio // 1000 - 1) // step * step))
        return request, limit


def fit(size: Size, send: Callable[[Size], Reply]) -> tuple[Size, Reply]:
    """Send a pod of one size after another, until one is accepted or no other would do better."""
    for _ in range(MOST_TRIES):
        reply = send(size)
        better = size.after(reply.refusal)
        if better.resources() == size.resources():
            break
        size = better
    return better, reply
