"""Fixtures of the lab suites, which need root. docs/develop/testing.md describes them."""

import sys
from contextlib import closing

import pytest

from tests.conftest import ROOT, SLOW_IMPORTS
from tests.lab import states
from tests.lab.lab import Lab
from tests.lab.runs import active_pods
from tests.warm import Warm


def pytest_addoption(parser):
    parser.addoption(
        "--keep-lab",
        action="store_true",
        help="reuse the lab and the saved states of an earlier --keep-lab, and leave them up",
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """After a failure, distrust the hosts, and show it at once: a suite takes many minutes."""
    report = yield
    if report.failed:
        states.forget()
        item.config.get_terminal_writer().line(f"\n{report.longreprtext}")
    return report


@pytest.fixture(scope="session", autouse=True)
def _lab_of_this_session(pytestconfig):
    is_kept = pytestconfig.getoption("keep_lab")
    if not is_kept:
        states.stop_lab()
    yield
    if not is_kept:
        states.stop_lab()


@pytest.fixture(scope="session")
def warm(tmp_path_factory):
    env = Lab(tmp_path_factory.mktemp("warm")).env
    with closing(Warm(sys.executable, SLOW_IMPORTS, ROOT, env)) as server:
        yield server


@pytest.fixture
def lab(request, warm, tmp_path):
    """A lab that is up, with hosts in any state."""
    states.use_lab()
    lab = Lab(tmp_path)
    lab.warm = warm
    lab.env["TRAINOPS_HOME"] = str(states.HOME)
    with lab.undo:
        yield lab
    if request.node.get_closest_marker("changes_hosts"):
        states.forget()


@pytest.fixture
def bare(lab):
    """Hosts with nothing installed."""
    return states.reach(lab, states.BARE)


@pytest.fixture
def cluster(lab):
    """Three Ready nodes, on which no run is active."""
    states.reach(lab, states.CLUSTER)
    if active_pods(lab):
        lab.kubectl("delete", "jobs,pods", "--namespace=trainops", "--all")
    return lab
