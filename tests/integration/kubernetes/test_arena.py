"""`apply` where TFJob is Arena's, and where it is Kubeflow's."""

import json

import pytest

from tests.api_server import CONTEXT
from tests.integration.kubernetes.definitions import tfjobs
from tests.tfjob_controller import StandInController

ROLE = {"template": {"spec": {"containers": [{"name": "tensorflow", "image": "r.invalid/a:1"}]}}}
CLEANED = {"cleanPodPolicy": "Running"}


def tfjob_file(cli, **spec):
    spec["tfReplicaSpecs"] = {"Chief": ROLE, "PS": ROLE}
    tfjob = {"apiVersion": "kubeflow.org/v1", "kind": "TFJob", "metadata": {"name": "ctr"}}
    text = json.dumps(tfjob | {"spec": spec}, indent=2)
    return cli.write("own", {"tfjob.json": text}) / "tfjob.json"


@pytest.mark.parametrize("whose", ["arena", "real-arena", "kubeflow", "real-kubeflow"])
def test_the_advice_on_cleaning_fits_the_servers_definition(cli, namespace, install, whose):
    def dry_run(spec, status=0):
        file = tfjob_file(cli, **spec)
        return cli.json("apply", file, *namespace.env, "--dry-run", status=status)

    install(tfjobs(whose))
    namespace.use_the_role()
    is_arenas, nested = "arena" in whose, {"runPolicy": CLEANED}
    right, wrong = (CLEANED, nested) if is_arenas else (nested, CLEANED)

    assert dry_run(right)["warnings"] == []
    (error,) = (f for f in dry_run(wrong, status=2)["findings"] if f["severity"] == "error")
    assert error["remedy"].endswith("under spec." if is_arenas else "under spec.runPolicy.")
    assert ("will run for ever" in str(dry_run({})["warnings"])) != is_arenas


def test_arenas_pods_are_found_and_named(cli, namespace, install):
    install(tfjobs("arena"))
    kubectl = ["kubectl", f"--kubeconfig={namespace.server.kubeconfig}", f"--context={CONTEXT}"]
    kubectl += [f"--cache-dir={namespace.server.folder}/cache", f"--namespace={namespace.name}"]
    container = {"name": "tensorflow", "image": "", "imageID": "", "ready": False}
    container |= {"restartCount": 0, "state": {"terminated": {"exitCode": 7}}}

    with StandInController(kubectl, cli.env, is_arenas=True):
        apply = cli.start("apply", tfjob_file(cli, **CLEANED), *namespace.env, "--json")
        namespace.wait_for_items("pods", apply, count=2)
        namespace.set_status(
            "pod", "ctr-ps-0", {"phase": "Failed", "containerStatuses": [container]}
        )
        ended = json.loads(apply.communicate(timeout=300)[0])

    assert (ended["state"], ended["reason"]) == ("failed", "ps-0 exited with status 7")


def test_apply_names_a_broken_sandbox(cli, namespace, install):
    install(tfjobs("arena"))
    apply = cli.start("apply", tfjob_file(cli), *namespace.env, "--json")
    (tfjob,) = namespace.wait_for_items("tfjobs", apply)
    owner = {key: tfjob[key] for key in ("apiVersion", "kind")}
    owner |= {key: tfjob["metadata"][key] for key in ("name", "uid")}
    metadata = {"name": "ctr-chief-0", "ownerReferences": [owner]}
    namespace.create({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, **ROLE["template"]})

    (pod,) = namespace.items("pods")
    namespace.add_event(pod, "FailedCreatePodSandBox", "no such plugin", lasted=130)

    ended = json.loads(apply.communicate(timeout=300)[0])
    assert ended["state"] == "stuck"
    assert "has no sandbox" in ended["reason"]
