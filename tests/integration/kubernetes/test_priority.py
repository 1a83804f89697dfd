"""`priority` in job.yml, and the classes that bootstrap makes, on the real server."""

import pytest

from tests.integration.jobs import script_job
from tests.integration.kubernetes.namespace import IMAGE
from trainops.config.cluster import Cluster
from trainops.provision.addons import ensure_addons
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes import workloads
from trainops.runners.kubernetes.trial import Trial


@pytest.fixture
def ours(namespace, target):
    """The server as a cluster that trainops built. Classes are global, so they go afterwards."""
    config = namespace.server.folder / f"{namespace.name}.kubeconfig"
    config.write_text(namespace.kubectl("config", "view", "--minify", "--raw"))
    environment = target().environment
    yield Cluster(environment.changed(trainops_kube_context="", trainops_kubeconfig=str(config)))
    namespace.kubectl("delete", "priorityclass", "low", "normal", "high", "--ignore-not-found")


def admitted(target):
    """The priority and the policy that the server gives a replica."""
    trial = Trial(target)
    ((template, _),) = workloads.templates(*trial.objects("jobs", "Job"))
    with Kubectl(trial.cluster) as kubectl:
        spec = kubectl.dry_run(workloads.trial_pod(template)).made["spec"]
    return spec["priority"], spec["preemptionPolicy"]


def test_our_classes_order_runs_and_none_evicts_another(ours, target):
    assert len(ensure_addons(ours, ["priorities"], is_dry=False)) == 3
    assert ensure_addons(ours, ["priorities"], is_dry=False) == []

    jobs = ({"priority": "low"}, {}, {"priority": "High"})
    got = [admitted(target(**keys)) for keys in jobs]

    assert got == [(-1000, "Never"), (0, "Never"), (1000, "Never")]


def test_no_class_is_skipped_while_a_starting_server_refuses_everybody(ours, monkeypatch):
    attempt, refusals = Kubectl.attempt, iter([True] * 2)

    def refused_at_first(kubectl, *words, **options):
        if next(refusals, False):
            return attempt(kubectl, "get", "namespaces", "--as=nobody")
        return attempt(kubectl, *words, **options)

    monkeypatch.setattr(Kubectl, "attempt", refused_at_first)

    assert len(ensure_addons(ours, ["priorities"], is_dry=False)) == 3


def test_a_sites_own_class_and_default_are_left_alone(ours, namespace, target):
    namespace.kubectl("create", "priorityclass", "low", "--value=7", "--global-default")

    ensure_addons(ours, ["priorities"], is_dry=False)

    assert admitted(target()) == admitted(target(priority="low")) == (7, "PreemptLowerPriority")


def test_an_existing_cluster_gets_no_class_and_a_missing_one_is_named(cli, namespace, target):
    assert ensure_addons(Cluster(target().environment), ["priorities"], is_dry=False) == []
    namespace.use_the_role()
    job = script_job(cli, "save()", priority="low")

    (finding,) = cli.json("deploy", *namespace.env, "--job", job, *IMAGE, status=2)["findings"]

    assert "no PriorityClass with name low" in finding["problem"]
    assert "`priority` in job.yml" in finding["remedy"]
    assert namespace.items("pods,jobs,configmaps") == []


@pytest.mark.parametrize("name", ["very low", "低", "system-node-critical", "-5"])
def test_what_cannot_be_a_class_is_refused_with_its_line(cli, name):
    job = script_job(cli, "save()", priority=name)

    (finding,) = cli.json("check", "--job", job, "--offline", status=2)["findings"]

    assert "job.yml:" in finding["where"]
    assert "priority" in finding["problem"]
