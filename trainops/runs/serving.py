"""An environment's services, for the life of a task."""

import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager

from trainops.config.environment import Environment
from trainops.errors import InputError
from trainops.runs.services import apart_from_store, with_ports
from trainops_supervisor.services import Service, ServiceError


@contextmanager
def running(
    environment: Environment, names: Collection[str] | None = None
) -> Iterator[Environment]:
    """Start the services, and yield the environment with their ports filled in.

    The store's are left out unless they are named.
    """
    names = apart_from_store(environment) if names is None else names
    environment, specs = with_ports(environment, names)
    with ExitStack() as stack:
        log = stack.enter_context(tempfile.TemporaryFile())
        services = [Service(spec, log) for spec in specs]
        try:
            for service in services:
                stack.callback(service.stop)
                service.start()
            for service in services:
                service.wait_until_ready()
        except ServiceError as error:
            log.seek(0)
            said = environment.hide(log.read().decode(errors="replace")).strip().split("\n")[-1]
            where = environment.where("trainops_services")
            raise InputError.at(where, f"{error}. {said}".strip(), "Fix its command.") from error
        is_over = threading.Event()
        watcher = threading.Thread(target=_keep_alive, args=(services, is_over))
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(is_over.set)
        yield environment


def _keep_alive(services: list[Service], is_over: threading.Event) -> None:
    while not is_over.wait(0.2):
        for service in services:
            service.keep_alive()
