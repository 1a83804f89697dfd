"""The Secret of a job's `secrets`, with the released Role. tests/lab/deploy has it in real pods."""

import base64
import json

from trainops.config.cluster import Cluster
from trainops.runners import open_runner
from trainops.runners.kubernetes import job_secrets
from trainops.runners.kubernetes.manifests import Workload, as_yaml
from trainops.runs.record import Record


def test_pods_name_a_secret_that_is_blanked_and_goes_with_the_plan(namespace, target):
    own = {"name": "tensorflow", "env": [{"name": "HF_TOKEN", "value": "of the patch"}]}
    namespace.set(
        secrets={"HF_TOKEN": "t0ken-é", "OTHER": "not named"},
        pod_patch={"spec": {"containers": [own]}},
    )
    namespace.use_the_role()
    loaded = target(secrets=["HF_TOKEN"], env={"SEED": "$(HF_TOKEN)"})
    workload = Workload(Cluster(loaded.environment), "nightly", 2, "jobs")
    objects = workload.objects(loaded.plan(workload.layout({"chief": 1})), loaded.job, "a/b")
    record = Record.model_construct(id="nightly", launch=2, secrets=["HF_TOKEN"])
    assert "t0ken" not in as_yaml(objects)

    with open_runner(loaded.environment) as runner:
        job_secrets.create(runner.kubectl, record, loaded.secrets)
        for each in objects:
            runner.kubectl.apply(each)
        job_secrets.give_to(runner.kubectl, record, workload.name)
        (secret,), (job,) = namespace.items("secrets"), namespace.items("jobs")
        job_secrets.blank(runner.kubectl, record)

    assert secret["data"] == {"HF_TOKEN": base64.b64encode("t0ken-é".encode()).decode()}
    variables = job["spec"]["template"]["spec"]["containers"][0]["env"]
    (variable,) = (each for each in variables if each["name"] in ("HF_TOKEN", "SEED"))
    reference = {"name": secret["metadata"]["name"], "key": "HF_TOKEN"}
    assert variable == {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": reference}}
    (plan,) = (each for each in namespace.items("configmaps") if "plan.json" in each["data"])
    assert secret["metadata"]["ownerReferences"][0]["uid"] == plan["metadata"]["uid"]
    assert namespace.items("secrets")[0]["data"] == {"HF_TOKEN": ""}


def test_only_a_job_with_secrets_needs_the_right_to_make_one(namespace, preflight):
    namespace.use_the_role()
    patch = [{"op": "replace", "path": "/rules/3/resources", "value": ["persistentvolumeclaims"]}]
    namespace.kubectl("patch", "role", "trainops", "--type=json", f"--patch={json.dumps(patch)}")
    assert preflight().findings == []
    (finding,) = preflight(secrets=["HF_TOKEN"]).findings
    assert finding.problem == "you may not create or patch secrets"
