"""The choice between a TFJob and Jobs, and queues that would never admit either."""

from datetime import timedelta

import pytest

from tests.conftest import wait_for
from tests.integration.kubernetes.definitions import definition, tfjobs
from tests.integration.kubernetes.kueue_webhook import managing
from trainops.runners import open_runner
from trainops.runners.kubernetes import events
from trainops.runs.reasons import remedy_for

KUEUE, VOLCANO = "kueue.x-k8s.io/v1beta2", "scheduling.volcano.sh/v1beta1"


def custom(api_version, kind, name, **metadata):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **metadata}}


def summary(checked):
    return checked.form, [finding.severity for finding in checked.findings]


@pytest.mark.parametrize("whose", ["kubeflow", "real-kubeflow"])
def test_a_tfjob_is_chosen_where_ours_is_accepted(namespace, install, preflight, whose):
    install(tfjobs(whose))
    namespace.use_the_role()
    assert summary(preflight(replicas={"chief": 1, "worker": 2})) == ("tfjob", [])
    assert namespace.items("tfjobs,pods") == []


@pytest.mark.parametrize("whose", ["arena", "real-arena", "kubeflow-1.6"])
def test_another_definition_gets_jobs_or_is_named(namespace, install, preflight, whose):
    install(tfjobs(whose))
    namespace.use_the_role()
    assert summary(preflight()) == ("jobs", ["warning"])

    namespace.set(manifests="tfjob")
    (finding,) = preflight().findings
    assert (finding.severity, "has no spec.runPolicy" in finding.problem) == ("error", True)


def test_a_user_who_may_not_create_tfjobs_gets_jobs(namespace, install, preflight):
    install(tfjobs("kubeflow"))
    namespace.use_the_role(without="kubeflow.org")
    assert summary(preflight()) == ("jobs", ["warning"])


@pytest.mark.parametrize(
    "settings", [{"manifests": "tfjob"}, {"queue": "team"}, {"scheduler": "volcano"}], ids=str
)
def test_what_is_not_installed_is_named(namespace, preflight, settings):
    namespace.use_the_role()
    namespace.set(**settings)
    (finding,) = preflight().findings
    assert (finding.severity, "is not installed" in finding.problem) == ("error", True)


def test_a_tfjob_is_queued_only_if_kueue_manages_it(namespace, install, preflight):
    install(tfjobs("kubeflow"))
    install(definition(KUEUE, "LocalQueue"))
    namespace.set(queue="team")
    assert "has no LocalQueue team" in str(preflight().findings)
    namespace.use_the_role()
    assert "takes no notice of a Job" in preflight().findings[-1].problem

    with managing(namespace, "jobs", "tfjobs"):
        wait_for(lambda: summary(preflight()) == ("tfjob", []))
    with managing(namespace, "jobs"):
        wait_for(lambda: summary(preflight()) == ("jobs", ["warning"]))
        namespace.set(manifests="tfjob")
        (finding,) = preflight().findings
    assert (finding.severity, "does not manage TFJobs" in finding.problem) == ("warning", True)


def test_under_volcano_a_tfjob_is_chosen_only_if_it_would_be_a_gang(namespace, install, preflight):
    install(tfjobs("kubeflow"))
    install(definition(VOLCANO, "PodGroup"))
    install(definition(VOLCANO, "Queue", scope="Cluster"))
    namespace.set(scheduler="volcano")
    assert "Volcano has no queue default" in preflight().findings[-1].problem

    namespace.create(custom(VOLCANO, "Queue", "default"))
    assert summary(preflight()) == ("jobs", ["warning"])
    namespace.set(manifests="tfjob")
    assert summary(preflight()) == ("tfjob", ["warning"])

    operator = {"name": "main", "image": "a", "args": ["--gang-scheduler-name=volcano"]}
    namespace.create(custom("v1", "Pod", "operator") | {"spec": {"containers": [operator]}})
    namespace.set_status("pod", "operator", {"phase": "Running"})
    namespace.set(manifests="auto")
    assert summary(preflight()) == ("tfjob", [])
    namespace.kubectl("delete", "pod", "operator")


@pytest.fixture
def why_queued(target, monkeypatch):
    """What a look at the run `nightly` says, a minute from now."""
    later = events.now() + timedelta(minutes=1)
    monkeypatch.setattr(events, "now", lambda: later)

    def why_queued():
        with open_runner(target().environment) as runner:
            run = runner.observe(runner.store.load("nightly"))
        assert (run.state, run.reason_code) == ("starting", "queued")
        return f"{run.reason}. {remedy_for(run)}"

    return why_queued


@pytest.mark.parametrize("has_only_the_role", [False, True])
def test_a_run_that_kueue_holds_is_explained(namespace, install, why_queued, has_only_the_role):
    install(definition(KUEUE, "Workload"))
    namespace.add_started_run()
    job = namespace.items("jobs")[0]
    name, uid = job["metadata"]["name"], job["metadata"]["uid"]
    namespace.kubectl("label", "job", name, "kueue.x-k8s.io/queue-name=team")
    namespace.kubectl("patch", "job", name, '--patch={"spec": {"suspend": true}}')
    if has_only_the_role:
        namespace.use_the_role()
    assert "Kueue has made no Workload" in why_queued()

    workload = custom(KUEUE, "Workload", "job-1", labels={"kueue.x-k8s.io/job-uid": uid})
    said = "insufficient quota for cpu in flavor a, request > maximum capacity (8 > 4)"
    if has_only_the_role:
        namespace.add_event(job, "CreatedWorkload", "Created Workload: team/job-1", kind="Normal")
        namespace.add_event(workload, "Pending", said)
    else:
        namespace.create(workload)
        condition = {"type": "QuotaReserved", "status": "False", "message": said}
        namespace.set_status("workload", "job-1", {"conditions": [condition]})
    assert f"{said}. Waiting will not fix that" in why_queued()


def test_a_run_that_volcano_holds_is_explained(namespace, install, why_queued):
    install(definition(VOLCANO, "PodGroup"))
    namespace.add_sample(state="starting", ended=None)
    spec = {"schedulerName": "volcano", "restartPolicy": "Never"}
    spec["containers"] = [{"name": "tensorflow", "image": "a"}]
    template = {
        "metadata": {"annotations": {"scheduling.k8s.io/group-name": "nightly"}},
        "spec": spec,
    }
    labels = {"trainops/run": "nightly", "trainops/launch": "1"}
    job = custom("batch/v1", "Job", "nightly-chief", labels=labels) | {
        "spec": {"template": template}
    }
    namespace.create(job, group := custom(VOLCANO, "PodGroup", "nightly"))
    namespace.set_status("podgroup", "nightly", {"phase": "Pending"})
    namespace.add_event(group, "Unschedulable", "queue resource quota insufficient", kind="Normal")
    namespace.use_the_role()
    assert "Volcano has not admitted it: queue resource quota insufficient" in why_queued()
