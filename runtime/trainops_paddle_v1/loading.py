"""Runs a project's config and its provider's module, with our two modules standing for v1's."""

import contextlib
import importlib
import os
import sys
import types
from typing import Any, Dict, Iterator

from trainops_paddle_v1 import helpers, provider
from trainops_paddle_v1.errors import V1_MODULES, Mistake, did_you_mean, explained
from trainops_paddle_v1.model import Model, Source

MODULES = dict(zip(V1_MODULES, (helpers.NAMES, provider.NAMES)))
NEEDED = {"train": "define_py_data_sources2", "settings": "settings", "cost": "outputs"}


def load_config(path: str, config_args: Dict[str, str]) -> Model:
    recorded = helpers.recorded
    recorded.clear()
    recorded.update(config_args=config_args, asked=set(), layers=[])
    with _running(path), open(path, "rb") as file:
        # v1 ran a config with this one defined.
        names = {"__file__": path, "get_config_arg": helpers.NAMES["get_config_arg"]}
        exec(compile(file.read(), path, "exec"), names)
    for key, function in NEEDED.items():
        if key not in recorded:
            raise Mistake("{}() is never called".format(function), "Add it.", (path, 0))
    for name in sorted(config_args.keys() - recorded["asked"]):
        remedy = did_you_mean(name, recorded["asked"]) + "Read it with get_config_arg."
        raise Mistake("config_args gives {}, which is never read".format(name), remedy, (path, 0))
    return Model(recorded["cost"], recorded["settings"], recorded["train"], recorded["test"])


def provider_file(source: Source) -> str:
    name = source.module.replace(".", "/") + ".py"
    folders = ("", os.path.dirname(source.place[0]))
    for path in (os.path.join(folder, name) for folder in folders):
        if os.path.isfile(path):
            return path
    raise Mistake("there is no {}".format(name), "Name its module, with no .py.", source.place)


def load_provider(source: Source) -> provider.Provider:
    file = provider_file(source)
    with _running(source.place[0]):
        found = vars(importlib.import_module(source.module))
    if not isinstance(found.get(source.obj), provider.Provider):
        own = [name for name, value in found.items() if isinstance(value, provider.Provider)]
        problem = "{} has no @provider called {}".format(file, source.obj)
        raise Mistake(problem, "It has: {}.".format(", ".join(own) or "none"), source.place)
    return provider.Provider(*found[source.obj])


@contextlib.contextmanager
def _running(config: str) -> Iterator[None]:
    """Install the v1 modules, with an empty `paddle` if none is loaded, and explain errors."""
    sys.path[:0] = [
        p for p in map(os.path.abspath, (".", os.path.dirname(config))) if p not in sys.path
    ]
    for name in ("paddle", "paddle.trainer", *MODULES):
        names: Dict[str, Any] = MODULES.get(name, {})
        if name not in sys.modules:
            sys.modules[name] = module = types.ModuleType(name)
            vars(module).update(names, __path__=[], __all__=list(names))
            parent, _, own = name.rpartition(".")
            if parent:
                setattr(sys.modules[parent], own, module)
    try:
        yield
    except (Exception, SystemExit) as error:
        raise explained(error, config) from error
