"""What a Job and a TFJob have in common: pod templates, suspension and an end."""

from trainops.runners.kubernetes.manifests import Object

FINAL_CONDITIONS = {"Failed", "Complete", "Succeeded"}


def templates(owner: Object) -> list[tuple[Object, int]]:
    """Return each pod template with its number of replicas. Other kinds of object have none."""
    if owner["kind"] == "Job":
        return [(owner["spec"]["template"], owner["spec"].get("parallelism", 1))]
    specs = owner.get("spec", {}).get("tfReplicaSpecs", {}).values()
    return [(spec["template"], spec.get("replicas", 1)) for spec in specs]


def trial_pod(template: Object) -> Object:
    """Return a template's pod for a dry run."""
    metadata: Object = dict(template.get("metadata", {}), generateName="trainops-check-")
    metadata.pop("name", None)
    # Volcano may refuse a pod whose group is not there.
    notes = (metadata.get("annotations") or {}).items()
    metadata["annotations"] = {k: v for k, v in notes if k != "scheduling.k8s.io/group-name"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


def policy(owner: Object) -> Object:
    """Return the mapping that holds `suspend`."""
    spec: Object = owner["spec"]
    return spec if owner["kind"] == "Job" else spec.get("runPolicy", {})


def is_suspended(owner: Object) -> bool:
    return bool(policy(owner).get("suspend"))


def endings(owner: Object) -> set[str]:
    """Return those of its conditions that are final."""
    conditions = owner.get("status", {}).get("conditions") or []
    return {c["type"] for c in conditions if c["status"] == "True"} & FINAL_CONDITIONS


def owned_by(owner: Object, items: list[Object]) -> list[Object]:
    uid = owner["metadata"]["uid"]
    return [
        item
        for item in items
        if any(each["uid"] == uid for each in item["metadata"].get("ownerReferences", []))
    ]


def lacks_pods(owner: Object, pods: list[Object]) -> bool:
    """Whether its controller has pods yet to make."""
    made = sum(pod["status"]["phase"] != "Failed" for pod in owned_by(owner, pods))
    return not endings(owner) and made < sum(count for _, count in templates(owner))
