"""`hf://` inputs, `env` and `secrets`, in real pods."""

import json
from uuid import uuid4

from tests.conftest import wait_for
from tests.lab.own_project import fail_retry_and_resume


def test_pods_get_a_model_and_a_secret_that_the_cluster_does_not_keep(cluster):
    token = uuid4().hex
    run = fail_retry_and_resume(cluster, token)

    def secrets():
        listed = json.loads(cluster.kubectl("get", "secrets", "-ntrainops", "-ojson"))["items"]
        return [each["data"] for each in listed if each["metadata"]["name"].startswith(run["id"])]

    assert token not in cluster.kubectl("get", "configmaps,jobs,pods", "-ntrainops", "-oyaml")
    assert secrets()[-1] == {"A_TOKEN": ""}
    assert not any(data["A_TOKEN"] for data in secrets())
    cluster.kubectl("delete", "configmaps", "-ntrainops", f"--selector=trainops/run={run['id']}")
    wait_for(lambda: not secrets())
