import os
import subprocess
from contextlib import closing

import pytest

from tests.integration.ssd.program import JOB, Ssd, finish
from tests.warm import Warm
from trainops.config.job import load_job
from trainops.images.lock import this_platform
from trainops.images.python_env import lock_for, python_for


@pytest.fixture(scope="session")
def python():
    """The job's own, with TensorFlow imported. The example's deploy starts a new one."""
    program = python_for(lock_for(load_job(JOB), this_platform()).platforms[this_platform()])
    # The job sets this log level too, before its own import.
    env = os.environ | {"PYTHONPATH": str(JOB), "TF_CPP_MIN_LOG_LEVEL": "2"}
    with closing(Warm(program, "import tensorflow", JOB, env)) as warm:
        yield warm


@pytest.fixture(scope="session")
def shapes(python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("shapes")
    words = [JOB / "make_shapes.py", folder, "--train=6", "--val=7"]
    with closing(python.start(words, {}, stderr=subprocess.STDOUT)) as process:
        finish(process)
    return folder


@pytest.fixture
def ssd(python, tmp_path, shapes):
    ssd = Ssd(python, tmp_path, shapes)
    yield ssd
    for process in ssd.started:
        process.close()
