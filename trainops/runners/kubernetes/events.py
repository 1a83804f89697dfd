"""Which of the cluster's events still hold. An event outlives its cause by up to an hour."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime

from trainops.errors import listing
from trainops.remote.kubectl import Kubectl, KubectlError
from trainops.runners.kubernetes import refusals, workloads
from trainops.runners.kubernetes.manifests import Object
from trainops.runs.record import now

NOT_CREATED = ("FailedCreate", "FailedCreatePod")
NOT_MOUNTED = ("FailedAttachVolume", "FailedMount")
NO_SANDBOX = ("NetworkNotReady", "FailedCreatePodSandBox")
STEPS = (NOT_MOUNTED, NO_SANDBOX, ("Pulling", "Pulled", "Created", "Started"))
"""The events of each step of a pod's start, in the kubelet's order."""
MISSING = re.compile(r'(secret|configmap)s? "([a-z0-9][^"]*)" not found')
FRESH_SECONDS = 30


def about(item: Object, events: Iterable[Object]) -> list[Object]:
    """Return an object's events, oldest first."""
    own = (e for e in events if e["involvedObject"].get("uid") == item["metadata"]["uid"])
    return sorted(own, key=last_seen)


def last_seen(event: Object) -> float:
    series = event.get("series") or {}
    return seconds(series.get("lastObservedTime") or event.get("lastTimestamp")) or _began(event)


def duration(events: list[Object]) -> float:
    """For how long they have been repeated, by the clock of the one who reports them."""
    return max(map(last_seen, events)) - min(map(_began, events))


def seconds(stamp: str | None) -> float:
    return datetime.fromisoformat(stamp).timestamp() if stamp else 0


def age(item: Object) -> float:
    return now().timestamp() - seconds(item["metadata"]["creationTimestamp"])


def holding_up(pod: Object, events: Iterable[Object]) -> list[Object]:
    """Return the events of the step at which a pending pod is held, oldest first."""
    conditions = {(c["type"], c["status"]) for c in pod["status"].get("conditions", [])}
    if ("PodReadyToStartContainers", "True") in conditions:
        return []
    # The kubelet does not update a pod's status while it pulls, so only events show that progress.
    own = about(pod, events)
    steps = ([event for event in own if event["reason"] in step] for step in reversed(STEPS))
    latest = max(filter(None, steps), key=lambda found: last_seen(found[-1]), default=[])
    return [event for event in latest if event["reason"] in (*NOT_MOUNTED, *NO_SANDBOX)]


def has_started(pod: Object, events: Iterable[Object]) -> bool:
    """Whether its first container has, which is the one that `exec` enters."""
    first = f"spec.containers{{{pod['spec']['containers'][0]['name']}}}"
    started = (event for event in about(pod, events) if event["reason"] == "Started")
    return any(event["involvedObject"].get("fieldPath") == first for event in started)


def pulling(pods: list[Object], events: list[Object]) -> str | None:
    """Say which nodes are pulling an image for these pods, if any is. None reports its bytes."""
    nodes = set()
    for pod in (pod for pod in pods if pod["status"]["phase"] == "Pending"):
        reasons = Counter[str]()
        for event in about(pod, events):
            reasons[event["reason"]] += event.get("count") or 1
        if reasons["Pulling"] > reasons["Pulled"] + reasons["Failed"]:
            nodes.add(pod["spec"].get("nodeName", "its node"))
    return f"pulling the image on {listing(sorted(nodes))}" if nodes else None


def still_true(
    kubectl: Kubectl, events: list[Object], owners: list[Object], pods: list[Object]
) -> Iterator[Object]:
    """Yield the events of pending pods and of owners, without those whose cause has gone."""
    pending = {pod["metadata"]["uid"] for pod in pods if pod["status"]["phase"] == "Pending"}
    for event in (event for event in events if event["involvedObject"].get("uid") in pending):
        missing = event["reason"] in NOT_MOUNTED and MISSING.search(event.get("message", ""))
        if not (missing and _exists(kubectl, missing[1], missing[2])):
            yield event
    for owner in owners:
        own = workloads.owned_by(owner, pods)
        made = max((seconds(pod["metadata"]["creationTimestamp"]) for pod in own), default=0)
        failures = [e for e in about(owner, events) if e["reason"] in NOT_CREATED]
        if not failures or (last := last_seen(failures[-1])) < made:
            continue
        # A controller tries again at ever longer intervals, so an old refusal is asked anew.
        if now().timestamp() - last < FRESH_SECONDS or _is_refused(kubectl, owner):
            yield from (event for event in failures if last_seen(event) == last)


def _began(event: Object) -> float:
    created = event.get("metadata", {}).get("creationTimestamp")
    return seconds(event.get("firstTimestamp") or event.get("eventTime") or created)


def _exists(kubectl: Kubectl, kind: str, name: str) -> bool:
    with suppress(KubectlError):
        return kubectl.get(kind, name) is not None
    return False


def _is_refused(kubectl: Kubectl, owner: Object) -> bool:
    pods = (workloads.trial_pod(template) for template, _ in workloads.templates(owner))
    return any(refusals.is_lasting(kubectl.dry_run(pod).refusal, may_wait=False) for pod in pods)
