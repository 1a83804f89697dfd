import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import closing, nullcontext
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.warm import Warm
from trainops.images.lock import Wanted, this_platform
from trainops.images.python_env import cached_lock, python_for
from trainops_supervisor import tree

ROOT = Path(__file__).resolve().parent.parent
INVOKE = str(Path(sys.executable).with_name("invoke"))
SLOW_IMPORTS = """
import invoke.main, pathlib, trainops.cli.terminal
from trainops.operations import deploy, lookup
import trainops.runners.local.launcher, trainops.runners.local.runner, trainops.runners.ssh.launcher
from trainops.config.inventory import Inventory
Inventory(pathlib.Path("inventory/local").absolute())  # Ansible loads its plugins with the first.
"""
NOT_READ_BY_IMPORTS = {"TRAINOPS_HOME", "PYTEST_CURRENT_TEST"}

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def wait_for(condition, seconds=300):
    """The condition's first true value. The limit is only there to end a hung test."""
    deadline = time.monotonic() + seconds
    while True:
        asked = time.monotonic()
        if value := condition():
            return value
        assert time.monotonic() < deadline, "gave up waiting"
        # A condition that starts a program would otherwise take a core from what it waits for.
        time.sleep(min(0.05 + 4 * (time.monotonic() - asked), 1))


class Cli:
    """Runs `invoke` from the checkout as a user would, with run folders of its own.

    `start` always starts a new interpreter. A call forks a warm one where it can.
    """

    warm = None

    def __init__(self, folder):
        self.folder = folder
        self.home = folder / "home"
        self.env = {**os.environ, "TRAINOPS_HOME": str(self.home)}

    def start(self, *words, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        command = [INVOKE, *map(str, words)]
        return subprocess.Popen(command, cwd=ROOT, env=self.env, text=True, **pipes | options)

    def __call__(self, *words, status=0):
        with self._waited_for(words) as process:
            stdout, stderr = process.communicate()
        assert process.returncode == status, f"{stderr[-6000:]}\n{stdout}"
        return subprocess.CompletedProcess(words, status, stdout, stderr)

    def _waited_for(self, words):
        differing = self.warm and {name for name, _ in self.env.items() ^ self.warm.env.items()}
        if not self.warm or differing - NOT_READ_BY_IMPORTS:
            return nullcontext(self.start(*words))
        return closing(self.warm.start([INVOKE, *words], self.env))

    def json(self, *words, status=0):
        return json.loads(self(*words, "--json", status=status).stdout)

    def write(self, name, files):
        """A folder of text files, such as a job or an inventory."""
        for relative, text in files.items():
            path = self.folder / name / relative
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text))
        return self.folder / name

    def processes(self):
        """Every process that these commands started and that is still there."""
        return tree.marked("TRAINOPS_HOME", str(self.home))


@pytest.fixture(scope="session")
def warm():
    with closing(Warm(sys.executable, SLOW_IMPORTS, ROOT, os.environ)) as server:
        yield server


@pytest.fixture
def cli(tmp_path, warm):
    cli = Cli(tmp_path)
    cli.warm = warm
    yield cli
    tree.kill_all(cli.processes)


@pytest.fixture(scope="session")
def python_with():
    """A real interpreter of a version from conda-forge, with these packages. Cached per user."""

    def build(version, *requirements):
        lock = cached_lock(
            Wanted(python=version, requirements=sorted(requirements)), this_platform()
        )
        return python_for(lock.platforms[this_platform()])

    return build
