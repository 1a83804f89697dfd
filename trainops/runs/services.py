"""An environment's services, each given a free port wherever `${NAME.port}` is written."""

import tempfile
import threading
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from common_io.config import Account
from trainops.config.environment import Environment
from trainops.errors import InputError
from trainops.remote.ports import free_ports
from trainops_supervisor.folder import Json
from trainops_supervisor.services import Service, ServiceError


def behind_store(environment: Environment) -> set[str]:
    """Return the services that the store's endpoint names."""
    return _named_in(environment, environment.store.endpoint if environment.store else "")


def apart_from_store(environment: Environment) -> set[str]:
    """Return all services but those that only the store needs."""
    services = environment.settings.trainops_services
    others = services.keys() - behind_store(environment)
    words = [w for name in others for w in (*services[name].command, *services[name].env.values())]
    return others | _named_in(environment, " ".join([*words, *(environment.maxcompute or ())]))


def only_behind_tables(environment: Environment) -> set[str]:
    """Return the services that only MaxCompute's account needs."""
    services = environment.settings.trainops_services
    named = _named_in(environment, " ".join(environment.maxcompute or ()))
    others = services.keys() - named
    words = [w for name in others for w in (*services[name].command, *services[name].env.values())]
    return named - behind_store(environment) - _named_in(environment, " ".join(words))


def with_ports(
    environment: Environment, names: Collection[str] | None = None
) -> tuple[Environment, list[Json]]:
    """Give services their ports. Return the environment with those, and how to start each.

    By default they are those of a run, which needs the store's only if its outputs go there.
    """
    services = environment.settings.trainops_services
    if names is None:
        names = services if environment.settings.trainops_store else apart_from_store(environment)
    services = {name: service for name, service in services.items() if name in names}
    ports = dict(zip(services, free_ports(len(services)), strict=True))

    def fill(text: str) -> str:
        for name, port in ports.items():
            text = text.replace(f"${{{name}.port}}", str(port))
        return text

    specs = []
    for name, service in services.items():
        listens = any(f"${{{name}.port}}" in w for w in (*service.command, *service.env.values()))
        specs.append(
            {
                "name": name,
                "command": [fill(word) for word in service.command],
                "env": {key: fill(value) for key, value in service.env.items()},
                "port": ports[name] if listens else None,
            }
        )
    account, store = environment.maxcompute, environment.store
    return replace(
        environment,
        maxcompute=account and Account(*map(fill, account)),
        store=store and store._replace(endpoint=fill(store.endpoint)),
    ), specs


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


def _named_in(environment: Environment, text: str) -> set[str]:
    """Return the services whose ports the text names, and those that they name in turn."""
    services = environment.settings.trainops_services
    found: set[str] = set()
    while new := {name for name in services.keys() - found if f"${{{name}.port}}" in text}:
        found |= new
        text = " ".join(w for n in new for w in (*services[n].command, *services[n].env.values()))
    return found
