"""Pods that cannot start, and deploys that are refused. The lab's suite `deploy` has real pods."""

import json

import pytest

from tests.integration.jobs import script_job
from tests.integration.kubernetes.namespace import IMAGE, item
from trainops.runners import open_runner
from trainops.runners.remote_folder import RemoteFolder
from trainops_supervisor.folder import write


def waiting(reason, message):
    container = {"name": "tensorflow", "image": "", "imageID": "", "ready": False}
    state = {"waiting": {"reason": reason, "message": message}}
    return {"containerStatuses": [container | {"restartCount": 0, "state": state}]}


def unscheduled(message):
    return {"conditions": [{"type": "PodScheduled", "status": "False", "message": message}]}


def add_chief(namespace, status, **spec):
    """The pod that the Job controller would make."""
    (job,) = (each for each in namespace.items("jobs") if "chief" in each["metadata"]["name"])
    pod = job["spec"]["template"]
    pod["metadata"]["name"] = "chief"
    pod["spec"] |= spec
    pod["metadata"]["labels"]["batch.kubernetes.io/job-completion-index"] = "0"
    namespace.create({"apiVersion": "v1", "kind": "Pod", **pod})
    namespace.set_status("pod", "chief", status)


@pytest.mark.parametrize(
    ("status", "state", "code", "said"),
    [
        (waiting("ErrImagePull", "manifest unknown"), "failed", "image_pull", "manifest unknown"),
        (waiting("ErrImagePull", "i/o timeout"), "starting", "image_pull", "i/o timeout"),
        (
            waiting("CreateContainerConfigError", 'secret "extra" not found'),
            "failed",
            "missing_secret",
            'secret "extra" not found',
        ),
        (unscheduled("3 Insufficient cpu."), "starting", "no_room", "Insufficient cpu"),
        (unscheduled("1 node(s) had taint not-ready"), "starting", "no_room", "not-ready"),
    ],
    ids=["no image", "slow registry", "no secret", "no room", "restarting node"],
)
def test_a_stuck_pod_is_explained_and_only_a_hopeless_one_ends_the_run(
    cli, namespace, status, state, code, said
):
    namespace.add_started_run()
    add_chief(namespace, status)

    run = cli.json("status", "nightly", *namespace.env)

    assert (run["state"], run["reason_code"]) == (state, code)
    assert run["reason"].startswith("chief-0 ")
    assert said in run["reason"]
    assert bool(namespace.items("jobs,pods")) == (state == "starting")


@pytest.mark.parametrize(
    ("ready", "may_read_nodes", "code"),
    [("Unknown", True, "node_down"), ("True", True, None), ("Unknown", False, None)],
)
def test_a_node_that_dies_before_its_pod_has_started_is_named(
    cli, namespace, request, ready, may_read_nodes, code
):
    node = f"{namespace.name}-a"
    namespace.create(item("Node", node))
    request.addfinalizer(lambda: namespace.kubectl("delete", "node", node))
    namespace.set_status("node", node, {"conditions": [{"type": "Ready", "status": ready}]})
    namespace.add_started_run()
    add_chief(namespace, waiting("ContainerCreating", ""), nodeName=node)
    if not may_read_nodes:
        namespace.use_the_role()

    run = cli.json("status", "nightly", *namespace.env)

    assert (run["state"], run["reason_code"]) == ("starting", code)
    assert run["reason"] == (code and f"chief-0 is on {node}, which is down")


def test_an_image_that_cannot_be_pulled_is_explained_before_a_run_is_recorded(cli, namespace):
    job = script_job(cli, "save()")
    deploy = cli.start("deploy", *namespace.env, "--job", job, *IMAGE, "--json")
    pod = namespace.wait_for_items("pods", deploy)[0]["metadata"]["name"]

    namespace.set_status("pod", pod, waiting("ErrImagePull", "manifest unknown"))

    (finding,) = json.loads(deploy.communicate()[0])["findings"]
    assert deploy.returncode == 1
    assert "cannot pull its image" in finding["problem"]
    assert namespace.items("pods,jobs") == cli.json("runs", *namespace.env) == []


def test_a_job_that_fits_on_no_node_is_refused(cli, namespace):
    node = item("Node", namespace.name)
    node["metadata"]["labels"] = {"kubernetes.io/hostname": namespace.name}
    namespace.create(node)
    namespace.kubectl("taint", "node", namespace.name, "node.kubernetes.io/not-ready-")
    namespace.set_status("node", namespace.name, {"allocatable": {"cpu": "3"}})
    job = script_job(cli, "save()", replicas={"chief": 1, "worker": 1}, resources={"cpu": 2})

    (finding,) = cli.json("deploy", *namespace.env, "--job", job, *IMAGE, status=2)["findings"]

    assert "no room for worker-0" in finding["problem"]
    assert namespace.items("pods,jobs") == []


def test_an_existing_cluster_is_never_reset(cli, namespace):
    assert "is an existing cluster" in cli("reset", *namespace.env, "--yes", status=2).stderr


FULL_QUOTA = "is forbidden: exceeded quota: team, requested: pods=1, used: pods=1, limited: pods=1"


def test_an_old_refusal_counts_only_if_the_server_repeats_it(cli, namespace):
    namespace.add_started_run()
    namespace.add_event(namespace.items("jobs")[0], "FailedCreate", FULL_QUOTA, ago=300)
    assert cli.json("status", "nightly", *namespace.env)["reason_code"] != "refused"

    namespace.add_quota({"pods": "1"}, used={"pods": "1"})
    run = cli.json("status", "nightly", *namespace.env)
    assert (run["state"], run["reason_code"]) == ("starting", "refused")


def test_a_pod_that_exceeds_the_whole_quota_ends_the_run(cli, namespace):
    namespace.add_started_run()
    too_small = FULL_QUOTA.replace("limited: pods=1", "limited: pods=0")
    namespace.add_event(namespace.items("jobs")[0], "FailedCreate", too_small)
    run = cli.json("status", "nightly", *namespace.env)
    assert (run["state"], run["reason_code"]) == ("failed", "refused")


def test_a_secret_that_has_been_made_since_is_not_missing(cli, namespace):
    namespace.add_started_run()
    add_chief(namespace, waiting("ContainerCreating", ""))
    namespace.add_event(namespace.items("pods")[0], "FailedMount", 'secret "keys" not found')
    namespace.create(item("Secret", "keys"))
    assert cli.json("status", "nightly", *namespace.env)["state"] == "starting"

    namespace.kubectl("delete", "secret", "keys")
    run = cli.json("status", "nightly", *namespace.env)
    assert (run["state"], run["reason_code"]) == ("failed", "missing_secret")


def test_a_refusal_does_not_hide_a_verdict(namespace, target, monkeypatch):
    namespace.add_started_run()
    add_chief(namespace, {"phase": "Succeeded"})
    for job in namespace.items("jobs"):
        namespace.add_event(job, "FailedCreate", FULL_QUOTA)

    with open_runner(target().environment) as runner:
        record = runner.store.load("nightly")

        def sync(*_):
            """What the storage pod would copy, if there were a node for it."""
            verdict = {"state": "succeeded", "ended": 1, "metrics": {}, "attempts": 1, "models": []}
            write(runner.store.launch(record).verdict, verdict)

        monkeypatch.setattr(RemoteFolder, "sync", sync)
        assert runner.observe(record).state == "succeeded"
