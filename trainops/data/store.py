"""An environment's object store."""

from collections.abc import Iterator
from contextlib import contextmanager

from trainops.config.environment import Environment
from trainops.errors import InputError, StageError
from trainops.runs.services import behind_store, running
from trainops_store.account import Account
from trainops_store.errors import Denied, NotFound, StoreError, Unsuitable


@contextmanager
def open_store(environment: Environment) -> Iterator[Account]:
    """Start the store's services and yield its account. A StoreError becomes a finding."""
    if environment.store is None:
        raise InputError.at(
            f"--env {environment.name}",
            "the environment has no object store",
            "Set trainops_store_endpoint, trainops_store_access_key "
            "and trainops_store_secret_key in its inventory.",
        )
    with running(environment, behind_store(environment)) as served:
        assert served.store is not None
        try:
            yield served.store
        except StoreError as error:
            kind = InputError if isinstance(error, NotFound | Denied | Unsuitable) else StageError
            raise kind.at(error.where, environment.hide(error.problem), error.remedy) from error
