"""What the lead of an SSH run asks of its coordinator. On other runners there is nobody to ask."""

import time
from typing import Callable

from trainops_supervisor.failure import Failure
from trainops_supervisor.folder import Json
from trainops_supervisor.group import Group
from trainops_supervisor.member import StateFile


def ask(
    what: str, group: Group, order: StateFile, wait: Callable[[Callable[[], bool]], None]
) -> Json:
    """Return hosts.json once it has the answer. If replicas move, this supervisor ends first."""
    if not group.plan.get("hosts"):
        return {}
    request, since = "{} for attempt {}".format(what, order["attempt"]), time.monotonic()

    def is_answered() -> bool:
        news, limit = group.hosts.look(max_age=0), group.plan["host_wait_seconds"]
        if news.get("problem") and time.monotonic() > since + limit:
            reason = "no healthy host was found in {:g} s: {}".format(limit, news["problem"])
            raise Failure("no_healthy_host", reason)
        return bool(news.get("answered") == request)

    if not is_answered():
        wait(lambda: not group.is_running())
        order.post(request=request, silent=group.silent())
        wait(is_answered)
    order.post(request=None, silent=[])
    return group.hosts.look()
