import re
from types import SimpleNamespace

import pytest

from tests.conftest import ROOT
from trainops.operations import apply
from trainops.runners.kubernetes.diagnosis import ended, replica_of, stuck
from trainops.runners.kubernetes.tfjob.logs import PodLogs
from trainops.runners.kubernetes.tfjob.status import why_failed
from trainops.runners.kubernetes.workloads import endings
from trainops.runs.reasons import REMEDIES

FULL = "0/3 nodes are available: 3 Insufficient memory."


def pod(phase="Pending", state=None, index="0", second=0, **status):
    metadata = {
        "name": f"run-ps-{index}-x7k2p",
        "uid": f"uid-{index}",
        "creationTimestamp": f"2025-01-01T00:00:{second:02}Z",
        "labels": {"trainops/role": "ps"},
        "annotations": {"batch.kubernetes.io/job-completion-index": index},
    }
    spec = {"containers": [{"resources": {"limits": {"memory": "2Gi"}}}]}
    containers = {"containerStatuses": [{"state": state}]} if state else {}
    return {"metadata": metadata, "spec": spec, "status": {"phase": phase, **containers, **status}}


def waiting(reason, message=""):
    return pod(state={"waiting": {"reason": reason, "message": message}})


def unscheduled(message):
    return pod(conditions=[{"type": "PodScheduled", "status": "False", "message": message}])


def exited(code, reason="Error", **more):
    return pod("Failed", {"terminated": {"exitCode": code, "reason": reason}}, **more)


def event(reason, message, second=0):
    subject = {"uid": "uid-0", "name": "run-ps"}
    stamp = f"2025-01-01T00:{second // 60:02}:{second % 60:02}Z"
    times = {"firstTimestamp": stamp, "lastTimestamp": stamp}
    return {"reason": reason, "message": message, "involvedObject": subject, **times}


def verdicts(pods, events=(), may_wait=False):
    return [(problem.code, problem.is_fatal) for problem in stuck(pods, events, may_wait)]


def test_a_replica_is_named_alike_in_both_forms():
    labels = {
        "training.kubeflow.org/replica-type": "ps",
        "training.kubeflow.org/replica-index": "0",
    }
    assert replica_of(pod()) == replica_of({"metadata": {"labels": labels}}) == "ps-0"
    assert replica_of({"metadata": {"name": "another"}}) == "another"


def test_a_pod_that_is_only_starting_is_no_trouble():
    assert verdicts([pod(), waiting("ContainerCreating")]) == []


@pytest.mark.parametrize(
    ("said", "is_fatal"),
    [
        ("failed to resolve reference: not found", True),
        ("401 Unauthorized", True),
        ("x509: certificate signed by unknown authority", True),
        ("dial tcp: i/o timeout", False),
        (f"pulling sha256:401{'a' * 61}: connection reset", False),
    ],
)
def test_a_failed_pull_lasts_unless_the_network_may_mend_it(said, is_fatal):
    assert verdicts([waiting("ErrImagePull", said)]) == [("image_pull", is_fatal)]


def test_no_room_is_told_in_the_schedulers_words_without_its_musings():
    (problem,) = stuck([unscheduled(f"{FULL} preemption: 0/3 nodes")], [], False)
    assert (problem.reason, problem.is_fatal) == (f"ps-0 has no node to run on: {FULL}", True)


def test_room_is_waited_for_under_an_autoscaler_or_while_a_node_restarts():
    assert verdicts([unscheduled(FULL)], may_wait=True) == [("no_room", False)]
    restarting = "1 node(s) had untolerated taint {node.kubernetes.io/not-ready: }"
    assert verdicts([unscheduled(restarting)]) == [("no_room", False)]


def test_a_missing_secret_is_found_in_a_variable_and_in_a_volume():
    said = 'secret "keys" not found'
    assert verdicts([waiting("CreateContainerConfigError", said)]) == [("missing_secret", True)]
    assert verdicts([pod()], [event("FailedMount", said)]) == [("missing_secret", True)]


def test_a_failed_mount_is_waited_out_and_forgotten_once_the_pod_runs():
    events = [event("FailedMount", "mount.nfs: Connection refused")]
    assert verdicts([pod()], events) == [("mount_failed", False)]
    assert verdicts([pod("Running")], events) == []


def test_a_quota_may_be_waited_for_and_a_policy_may_not():
    quota, policy = event("FailedCreate", "exceeded quota"), event("FailedCreatePod", "PodSecurity")
    assert verdicts([], [quota]) == [("refused", True)]
    assert verdicts([], [quota, policy], may_wait=True) == [("refused", False), ("refused", True)]


@pytest.mark.parametrize(
    ("reason", "said"),
    [
        ("FailedMount", "driver name nas.csi not found in the list of registered CSI drivers"),
        ("FailedMount", "failed to sync secret cache: timed out waiting for the condition"),
        ("FailedCreatePod", 'Error creating: pods "run-ps-0" already exists'),
        ("FailedCreate", 'Internal error occurred: failed calling webhook "quota.example": EOF'),
        ("FailedCreate", "Timeout: request did not complete within requested timeout"),
        ("FailedCreate", 'pods "a" is forbidden: status unknown for quota: team'),
        ("FailedCreate", 'pods "a" is forbidden: serviceaccount "default" not found'),
        (
            "FailedCreate",
            "denied the request: failed to create pod as the podgroup phase is Pending",
        ),
        ("FailedCreatePodSandBox", "open /run/flannel/subnet.env: no such file or directory"),
    ],
)
def test_a_passing_event_is_never_fatal(reason, said):
    assert not any(is_fatal for _, is_fatal in verdicts([pod()], [event(reason, said)]))


@pytest.mark.parametrize(
    ("said", "is_fatal"),
    [
        ("failed quota: team: must specify limits.cpu for: tensorflow", True),
        ("exceeded quota: team, requested: cpu=3, used: cpu=0, limited: cpu=2500m", True),
        (
            "exceeded quota: q, requested: cpu=2,pods=1, used: cpu=1,pods=9, limited: cpu=2,pods=9",
            False,
        ),
    ],
)
def test_under_a_queue_only_a_quota_that_others_may_leave_is_waited_for(said, is_fatal):
    refusal = event("FailedCreate", f'pods "timeout-ps-0" is forbidden: {said}')
    assert verdicts([], [refusal], may_wait=True) == [("refused", is_fatal)]


def test_a_broken_sandbox_is_named_at_once_and_is_fatal_once_it_has_lasted():
    def tries(*seconds, cause='failed to find plugin "bridge"'):
        texts = {second: f'sandbox "{second:064}": {cause}' for second in seconds}
        return [event("FailedCreatePodSandBox", text, second) for second, text in texts.items()]

    (first,), (last,) = stuck([pod()], tries(0), False), stuck([pod()], tries(0, 60, 125), False)
    assert (first.is_fatal, last.is_fatal) == (False, True)
    assert first.reason == last.reason
    assert 'failed to find plugin "bridge"' in first.reason
    assert "CNI" in first.remedy
    assert verdicts([pod()], tries(0, 125), may_wait=True) == [("refused", False)]
    no_address = tries(0, 900, cause="no IP addresses available in range set")
    assert verdicts([pod()], no_address) == [("refused", False)]
    assert verdicts([pod()], [*tries(0, 125), event("Pulling", "Pulling image", 130)]) == []


def test_a_mount_that_failed_is_forgotten_while_the_image_is_pulled():
    events = [event("FailedMount", 'secret "keys" not found'), event("Pulling", "Pulling image")]
    assert verdicts([pod()], events) == []


def test_a_pod_that_a_gang_a_gate_or_an_autoscaler_holds_is_not_failed():
    assert verdicts([unscheduled("pod group is not ready, 1 Pending")]) == [("no_room", False)]
    assert verdicts([unscheduled(FULL)], [event("TriggeredScaleUp", "")]) == [("no_room", False)]
    gated = unscheduled("Scheduling is blocked due to non-empty scheduling gates")
    gated["status"]["conditions"][0]["reason"] = "SchedulingGated"
    assert verdicts([gated]) == [("queued", False)]


def test_a_pod_that_no_scheduler_looks_at_is_named():
    ignored = pod()
    ignored["spec"]["schedulerName"] = "volcano"
    (problem,) = stuck([ignored], [], False)
    assert problem.reason == "no scheduler named volcano has looked at ps-0"
    assert not problem.is_fatal


def test_out_of_memory_names_the_limit_whatever_the_exit_code():
    (problem,) = ended([exited(1, "OOMKilled")])
    assert (problem.code, problem.reason) == ("out_of_memory", "ps-0 ran out of memory (limit 2Gi)")


def test_an_eviction_is_not_mistaken_for_the_exit_that_it_causes():
    drained = exited(143, conditions=[{"type": "DisruptionTarget", "message": "drained"}])
    pressed = pod("Failed", reason="Evicted", message="low on disk")
    reasons = [problem.reason for problem in ended([drained, pressed])]
    assert reasons == ["ps-0 was evicted: drained", "ps-0 was evicted: low on disk"]


def test_a_pod_that_a_device_plugin_refuses_is_not_mistaken_for_a_crash():
    refused = exited(137)
    refused["status"] |= {"reason": "UnexpectedAdmissionError", "message": "not get valid pod"}
    (problem,) = ended([refused])
    assert problem.code == "refused"
    assert problem.reason == "ps-0 was refused by its node: not get valid pod"


def test_failures_come_newest_first_and_a_clean_exit_is_none():
    pods = [exited(7), exited(9, index="1", second=5), exited(0, "Completed", index="2")]
    reasons = [problem.reason for problem in ended(pods)]
    assert reasons == ["ps-1 exited with status 9", "ps-0 exited with status 7"]


def test_a_node_without_shared_storage_is_named_before_the_exits_that_follow():
    end = {"exitCode": 3, "message": "mount_failed: the run's token is not there\n"}
    bare = pod("Failed", {"terminated": end})
    bare["spec"]["nodeName"] = "node2"
    first, second = ended([exited(3, index="1", second=5), bare])
    assert (first.code, first.source, second.code) == ("mount_failed", "ps-0", "replica_failed")
    assert first.reason == "ps-0 cannot start on node node2: the run's token is not there"


def test_only_final_conditions_that_hold_are_endings():
    states = {"Running": "True", "Succeeded": "False", "Failed": "True"}
    conditions = [{"type": kind, "status": status} for kind, status in states.items()]
    assert endings({"status": {"conditions": conditions}}) == {"Failed"}
    assert endings({}) == set()


def test_a_failed_tfjob_is_blamed_on_its_pod_unless_its_deadline_passed():
    def failed(message):
        condition = {"type": "Failed", "message": message}
        return {"metadata": {"name": "ctr"}, "status": {"conditions": [condition]}}

    (cause,) = ended([exited(7)])
    assert why_failed(failed("1 PS replica(s) failed"), cause) == cause
    assert "deadline" in why_failed(failed("active longer than its deadline"), cause).reason


def test_a_log_that_is_cut_off_is_opened_again_and_no_line_comes_twice():
    def command(*words):
        """A stand-in for kubectl, whose second answer overlaps its first."""
        is_again = "--since-time=2025-01-01T00:00:00.2Z" in words
        said = {2: "", 3: "three key"} if is_again else {1: "one", 2: ""}
        stamped = [f"2025-01-01T00:00:00.{tenth}Z {text}" for tenth, text in said.items()]
        return ["printf", r"%s\n", *stamped, "error: unexpected EOF"]

    environment = SimpleNamespace(hide=lambda text: text.replace("key", "[hidden]"))
    cluster = SimpleNamespace(environment=environment)
    with PodLogs(SimpleNamespace(command=command, env=None, cluster=cluster)) as logs:
        logs.attach([pod("Running")])
        first = list(logs.read(0.5))
        logs.attach([exited(1)])
        lines = [(batch.source, *batch.lines) for batch in (*first, *logs.rest())]
    assert lines == [("ps-0", "one"), ("ps-0", ""), ("ps-0", "three [hidden]")]


def test_the_on_call_page_has_every_reason_code():
    rows = re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/operate/troubleshooting.md").read_text())
    assert {*REMEDIES, *apply.REMEDIES, "stopped", "not_started"} <= set(rows)
