import json
import os
import socket
import sys
from contextlib import closing

import pytest

from tests.api_server import ApiServer
from tests.conftest import ROOT, SLOW_IMPORTS, wait_for
from tests.integration.jobs import script_job
from tests.integration.kubernetes.namespace import Namespace
from tests.warm import Warm
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.errors import InputError
from trainops.lab import archives, parts
from trainops.runners import open_runner
from trainops.runners.kubernetes.checks import check_all
from trainops.target import Target


@pytest.fixture(scope="session")
def api_server(tmp_path_factory):
    try:
        archives.etcd()
    except InputError as error:
        pytest.skip(f"etcd comes from Debian's packages: {error}")
    with ApiServer(tmp_path_factory.mktemp("kubernetes") / "server") as server:
        yield server


@pytest.fixture(scope="session")
def with_kubectl():
    version = archives.KUBERNETES
    client = parts.conda_programs(f"kubectl-{version}", f"kubernetes-client =={version}")
    return {"PATH": f"{client}:{os.environ['PATH']}", "no_proxy": "127.0.0.1"}


@pytest.fixture(scope="session")
def warm(with_kubectl):
    with closing(Warm(sys.executable, SLOW_IMPORTS, ROOT, os.environ | with_kubectl)) as server:
        yield server


@pytest.fixture
def namespace(cli, api_server, with_kubectl):
    cli.env |= with_kubectl
    with socket.socket() as no_registry:
        no_registry.bind(("127.0.0.1", 0))
        yield Namespace(cli, api_server, f"127.0.0.1:{no_registry.getsockname()[1]}")


@pytest.fixture
def install(namespace):
    """Install a resource's definition until the test ends: the server is shared."""
    names = []

    def install(definition):
        namespace.kubectl(
            "create", "--validate=false", "--filename=-", stdin=json.dumps(definition)
        )
        names.append(name := definition["metadata"]["name"])
        wait_for(lambda: name in namespace.kubectl("api-resources", "--output=name").split())

    yield install
    if names:
        namespace.kubectl("delete", "crd", *names)


@pytest.fixture
def target(cli, namespace, monkeypatch):
    """A job with these keys in the namespace, for calls within this process."""
    for name, value in cli.env.items():
        monkeypatch.setenv(name, str(value))

    def target(**keys):
        job = load_job(script_job(cli, "save()", **keys))
        return Target(load_environment(namespace.env[1] / "hosts.yml"), job)

    return target


@pytest.fixture
def preflight(target):
    """The cluster stage's checks, without those of the nodes, which other tests add."""

    def preflight(is_followed=True, **keys):
        loaded = target(**keys)
        with open_runner(loaded.environment) as runner:
            checked = check_all(runner.kubectl, loaded, is_followed)
        checked.findings[:] = [f for f in checked.findings if "nodes" not in f.problem]
        return checked

    return preflight
