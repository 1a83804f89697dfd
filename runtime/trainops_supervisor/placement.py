"""Where an SSH run's replicas are, where else they may go, and the plan that follows. No I/O.

The replicas that deploy put on one host are a *part*, and move together. Deploy leaves a marker in
the plan for each part's address, and lists the cards that the part could use on each host. Each
such *offer* comes with the replicas' variables and the rank table's entry.
"""

import copy
import json
from collections import Counter
from typing import Any, Dict, List, Optional

from trainops_supervisor.folder import Json

NO_CARDS: Json = {"cards": [], "locks": [], "replicas": {}, "server": None}


class Placement:
    def __init__(self, request: Json) -> None:
        self.request = request
        self.parts: List[Json] = request["parts"]
        """Each has its `host`, which is None while it needs one, and the number of its `offer`."""
        self.faults: "Counter[str]" = Counter(request.get("faults"))
        """How often each host has failed the run."""

    @property
    def hosts(self) -> List[str]:
        return list(dict.fromkeys(part["host"] for part in self.parts if part["host"]))

    def parts_on(self, host: Optional[str]) -> List[Json]:
        return [part for part in self.parts if part["host"] == host]

    def replicas_on(self, host: str) -> List[str]:
        return [name for part in self.parts_on(host) for name in part["replicas"]]

    def of_offers(self, host: str, key: str = "cards") -> List[Any]:
        """Return the `cards` that the run has on a host, or their `locks`."""
        return [card for part in self.parts_on(host) for card in self._offer(part)[key]]

    def offers(self, part: Json, host: str) -> List[Json]:
        return [NO_CARDS] if part["offers"] is None else list(part["offers"].get(host, ()))

    def vacate(self, host: str) -> None:
        for part in self.parts_on(host):
            part.update(host=None, was_on=host)

    def candidates(self, part: Json) -> List[str]:
        """Return the hosts to try, in order: the soundest first, and those in use last."""
        used = self.hosts
        free = [h for h in self.request["hosts"] if h not in used and self.offers(part, h)]
        free.sort(key=lambda host: (self.faults[host], host != part.get("was_on")))
        if not self.request["may_share"]:
            return free
        return free + sorted(used, key=lambda host: (len(self.replicas_on(host)), host == used[0]))

    def needs(self, part: Json, host: str) -> Json:
        """Deploy does not count memory either, so that counts only where parts share a host."""
        others = self.parts_on(host)
        memory = sum(each["memory"] for each in (part, *others)) if others else 0
        return {"ports": part["ports"], "memory": memory}

    def plan(self) -> Json:
        hosts, template = self.request["hosts"], copy.deepcopy(self.request["plan"])
        addresses = self.request["addresses"]
        changes = {n: c for part in self.parts for n, c in self._offer(part)["replicas"].items()}
        for replica in template["replicas"]:
            replica.update(changes.get(replica["name"], {}))
        text = json.dumps(template)
        for part in (part for part in self.parts if part["marker"]):
            text = text.replace(part["marker"], json.dumps(addresses[part["host"]])[1:-1])
        plan: Json = json.loads(text)
        first, *others = self.hosts
        if len(self.parts) > 1:
            relayed = [name for host in others for name in self.replicas_on(host)]
            where = {"host": addresses[first], "bind": hosts[first]["own_address"]}
            plan["channel"].update(where, relayed=relayed)
        if not hosts[first]["has_models"]:
            plan["models_dir"] = ""
        return dict(plan, hosts=self.by_replica())

    def rank_table(self) -> Optional[Json]:
        table = self.request["rank_table"]
        servers = (self._offer(part)["server"] for part in self.parts)
        return dict(table, server_list=list(filter(None, servers))) if table else None

    def by_replica(self) -> Dict[str, str]:
        return {name: part["host"] for part in self.parts for name in part["replicas"]}

    def _offer(self, part: Json) -> Json:
        return self.offers(part, part["host"])[part["offer"]]
