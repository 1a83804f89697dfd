"""Pod Security, LimitRanges and quotas, enforced by the real server, for a user with the Role."""

import json

import pytest
import yaml

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.integration.kubernetes.namespace import IMAGE
from tests.integration.kubernetes.test_diagnosis import add_chief, waiting
from trainops.operations.records import new_record
from trainops.progress import Progress, Stage
from trainops.runners import open_runner
from trainops.runners.api import Options
from trainops.runners.kubernetes.launcher import KubernetesLauncher

TWO = {"chief": 1, "worker": 1}


def test_pod_security_is_named_before_anything_is_made(cli, namespace, preflight):
    label = "pod-security.kubernetes.io/enforce=restricted"
    namespace.kubectl("label", "namespace", namespace.name, label)
    namespace.use_the_role()
    job = script_job(cli, "save()", replicas=TWO)

    (finding,) = cli.json("deploy", *namespace.env, "--job", job, *IMAGE, status=2)["findings"]

    assert "the worker pod and the pod that reads storage: violates PodSec" in finding["problem"]
    assert "trainops_non_root: true" in finding["remedy"]
    assert namespace.items("pods,jobs,configmaps") == []
    namespace.set(non_root=True)
    assert preflight().findings == []


@pytest.mark.parametrize(
    ("limits", "quota", "resources", "rule", "remedy"),
    [
        ({"max": {"memory": "512Mi"}}, None, {"memory": "1Gi"}, "maximum memory", "LimitRange"),
        ({"max": {"cpu": "1"}}, None, {"cpu": 2}, "maximum cpu", "LimitRange"),
        (None, {"limits.memory": "8Gi"}, {}, "must specify limits.memory", "resources.memory"),
        (None, {"limits.memory": "1Gi"}, {"memory": "2Gi"}, "allows limits.memory=1Gi", "less"),
    ],
)
def test_the_rule_that_refuses_a_replica_is_named(
    namespace, preflight, limits, quota, resources, rule, remedy
):
    if limits:
        namespace.add_limit_range(**limits)
    if quota:
        namespace.add_quota(quota)
    namespace.use_the_role()
    namespace.set(autoscaled=True)

    (error,) = {f for f in preflight(resources=resources).findings if f.severity == "error"}

    assert rule in error.problem
    assert remedy in error.remedy


@pytest.mark.parametrize("rule", ["quota", "default limit"])
def test_a_rule_that_only_wants_a_cpu_limit_gets_one(namespace, target, monkeypatch, rule):
    if rule == "quota":
        namespace.add_quota({"limits.cpu": "8"})
    else:
        namespace.add_limit_range(default={"cpu": "500m"})
    namespace.use_the_role()
    loaded, progress = target(resources={"cpu": 2}), Progress()
    monkeypatch.setattr(KubernetesLauncher, "_write_token", lambda *_: "token")  # It needs a node.

    with open_runner(loaded.environment) as runner:
        launcher = runner.launcher(loaded, progress, Options())
        record = new_record(launcher)
        launcher.allocate(record, Stage("cluster"))
        record.image = "registry.invalid/a:1"
        launcher.submit(record, launcher.plan(record.id))

    assert "trainops_limit_cpu" in progress.warnings[-1].remedy
    (job,) = namespace.items("jobs")
    pod = {"apiVersion": "v1", "kind": "Pod", **job["spec"]["template"]}
    pod["metadata"]["name"] = "chief"
    namespace.create(pod)
    assert pod["spec"]["containers"][0]["resources"]["limits"] == {"cpu": "2"}


@pytest.mark.parametrize("has_only_the_role", [False, True])
def test_replicas_that_fit_a_quota_only_one_by_one_are_named(
    namespace, preflight, has_only_the_role
):
    def said(memory, **options):
        checked = preflight(replicas=TWO, resources={"memory": memory}, **options)
        return [(finding.severity, finding.problem) for finding in checked.findings]

    namespace.add_quota({"limits.memory": "3Gi"}, used={"limits.memory": "1Gi"})
    if has_only_the_role:
        namespace.use_the_role()

    needs = "the replicas need 4Gi, and the pod that reads their logs 64Mi more"
    assert said("2Gi") == [("error", f"the quota team allows limits.memory=3Gi, but {needs}")]
    assert said("900Mi") == []
    ((severity, problem),) = said("1Gi")
    assert (severity, "of which 1Gi is in use" in problem) == ("error", True)
    assert said("1Gi", is_followed=False) == [("warning", problem)]
    namespace.set(autoscaled=True)
    assert said("1Gi") == [("warning", problem)]
    assert said("1536Mi")[0][0] == "error"


def test_a_limit_ranges_default_counts_against_the_quota(namespace, preflight):
    namespace.add_quota({"limits.memory": "2Gi"})
    namespace.add_limit_range(default={"memory": "4Gi"})

    def problems():
        return " ".join(finding.problem for finding in preflight(replicas=TWO).findings)

    assert "the replicas need 8Gi" in wait_for(problems, 30)  # The server's caches fill first.


@pytest.mark.parametrize("kind", ["containers", "initContainers"])
def test_a_sidecar_counts_against_the_quota_in_every_pod(namespace, preflight, kind):
    sidecar = {"name": "side", "image": "a", "resources": {"limits": {"memory": "400Mi"}}}
    if kind == "initContainers":
        sidecar["restartPolicy"] = "Always"
    namespace.add_quota({"limits.memory": "3Gi"})
    namespace.set(pod_patch={"spec": {kind: [sidecar]}})

    (finding,) = preflight(replicas=TWO, resources={"memory": "1Gi"}).findings

    assert "need 3248Mi" in finding.problem


def test_a_sites_own_policy_only_warns_since_it_may_object_to_the_dry_runs_image(
    namespace, preflight
):
    rules = f"""
        apiVersion: admissionregistration.k8s.io/v1
        kind: ValidatingAdmissionPolicy
        metadata: {{name: {namespace.name}}}
        spec:
          matchConstraints:
            namespaceSelector: {{matchLabels: {{kubernetes.io/metadata.name: {namespace.name}}}}}
            resourceRules:
              - {{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}}
          validations: [{{expression: "false", message: the image is not signed}}]
    """
    policy = yaml.safe_load(rules)
    binding = {"policyName": namespace.name, "validationActions": ["Deny"]}
    namespace.create(policy, policy | {"kind": f"{policy['kind']}Binding", "spec": binding})

    finding = wait_for(lambda: preflight().findings)[0]

    assert (finding.severity, "is not signed" in finding.problem) == ("warning", True)


def storage_pod_of(cli, namespace, *words):
    command = cli.start(*words, *namespace.env)
    try:
        pods = namespace.wait_for_items("pods", command, len(namespace.items("jobs")[:1]) + 1)
    finally:
        command.terminate()
        command.communicate()
    return pods[-1]["spec"]["containers"][0]["resources"]


def test_a_deploys_storage_pod_leaves_room_for_the_replicas(cli, namespace):
    namespace.add_quota({"limits.memory": "1200Mi"})
    namespace.use_the_role()
    job = script_job(cli, "save()", resources={"memory": "1Gi"})
    resources = storage_pod_of(cli, namespace, "deploy", "--job", job, *IMAGE)
    assert resources["limits"] == {"cpu": "1", "memory": "88Mi"}


def test_the_storage_pod_fits_itself_to_a_limit_range_and_to_what_a_quota_has_left(cli, namespace):
    namespace.add_started_run()
    add_chief(namespace, {"phase": "Running"})
    ratios = {"cpu": "2", "memory": "1.1"}
    namespace.add_limit_range(
        min={"cpu": "50m"}, max={"memory": "512Mi"}, maxLimitRequestRatio=ratios
    )
    namespace.add_quota(
        {"limits.cpu": "4", "memory": "1Gi"}, {"limits.cpu": "3700m", "memory": "900Mi"}
    )
    namespace.use_the_role()

    resources = storage_pod_of(cli, namespace, "status", "nightly")

    assert resources["limits"]["cpu"] == "149m"
    assert resources["requests"] == {"cpu": "75m", "memory": "124Mi"}


def test_with_no_room_for_a_storage_pod_a_run_is_still_listed_and_stopped(cli, namespace):
    namespace.add_started_run()
    add_chief(namespace, {"phase": "Running"})
    namespace.add_quota({"pods": "1"}, used={"pods": "1"})
    namespace.use_the_role()

    (listed,) = cli.json("runs", *namespace.env)
    logs = cli("logs", "nightly", *namespace.env, status=1)
    stopped = cli.json("stop", "nightly", *namespace.env)

    assert (listed["state"], "exceeded quota" in listed["reason"]) == ("starting", True)
    assert "raise that quota" in logs.stderr
    assert (stopped["state"], stopped["remedy"]) == ("stopped", None)
    assert namespace.items("pods,jobs") == []


def test_a_deploy_that_may_wait_waits_for_its_storage_pod_and_names_a_broken_sandbox(
    cli, namespace
):
    namespace.add_quota({"pods": "2"}, used={"pods": "2"})
    namespace.set(autoscaled=True)
    deploy = cli.start(
        "deploy", *namespace.env, "--job", script_job(cli, "save()"), *IMAGE, "--json"
    )
    assert any("the pod that reads it is refused" in line for line in deploy.stderr)

    namespace.set_status("quota", "team", {"used": {"pods": "0"}})
    (pod,) = namespace.wait_for_items("pods", deploy)
    namespace.set_status("pod", pod["metadata"]["name"], waiting("ContainerCreating", ""))
    namespace.add_event(pod, "FailedCreatePodSandBox", "no such plugin")
    assert any("has no sandbox" in line for line in deploy.stderr)
    assert deploy.poll() is None

    namespace.add_event(pod, "FailedCreatePodSandBox", "no such plugin", lasted=700)
    finding = json.loads(deploy.communicate(timeout=300)[0])["findings"][0]
    assert ("has no sandbox" in finding["problem"], "CNI" in finding["remedy"]) == (True, True)
