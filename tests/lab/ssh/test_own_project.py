"""`hf://` inputs, `env` and `secrets`, over SSH."""

from uuid import uuid4

import pytest

from tests.lab import states
from tests.lab.own_project import fail_retry_and_resume


@pytest.mark.parametrize("in_docker", [False, True], ids=["plain", "docker"])
def test_hosts_get_a_model_and_a_secret_that_they_do_not_keep(lab, in_docker):
    states.reach(lab, states.NPU)
    token, sets = uuid4().hex, ("trainops_runner=hosts", f"trainops_docker={in_docker}")

    run = fail_retry_and_resume(lab, token, *(f"--set={each}" for each in sets))

    assert (len(run["hosts"]), run["in_docker"]) == (2, in_docker)
    for host in run["hosts"]:
        folders = f"/dev/shm /home/ops/trainops/*/runs/{run['id']}"
        assert lab.on(host, f"ls -d {folders} >/dev/null; grep -rl {token} {folders} || :") == ""
