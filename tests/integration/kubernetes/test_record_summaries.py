"""`runs` reads a summary where it is sure to equal the record, and the record anywhere else."""

import json
from datetime import timedelta

import pytest

from tests.integration.kubernetes.namespace import SAMPLE
from trainops.remote.kube_proxy import Proxy
from trainops.remote.kubectl import Kubectl
from trainops.runners import open_runner
from trainops.runners.kubernetes import records
from trainops.runners.kubernetes.record_summary import MOST_BYTES, SUMMARY
from trainops.runs.record import Record

MODEL = Record.model_validate_json(json.loads(SAMPLE.read_text())["data"]["run.json"])
MANIFESTS = "# A manifest.\n" * 5000


@pytest.fixture
def new_store(target, namespace):
    """Return the store of a new command, which has the released Role and no more."""
    namespace.use_the_role()
    environment = target().environment
    with open_runner(environment) as runner:
        yield lambda: records.ClusterStore(runner.kubectl)


@pytest.fixture
def traffic(monkeypatch):
    """The method of each request, and the text of its answer."""
    seen, request = [], Proxy.request

    def noted(self, method, *args, **kwargs):
        answer = request(self, method, *args, **kwargs)
        seen.append((method, json.dumps(answer.body)))
        return answer

    monkeypatch.setattr(Proxy, "request", noted)
    return seen


def run(number, **changes):
    created = MODEL.created + timedelta(hours=number)
    return MODEL.model_copy(update={"id": f"run-{number}", "created": created, **changes})


def as_released(record):
    """The ConfigMap as the released version writes it."""
    item = records.config_map(record, MANIFESTS)
    del item["metadata"]["annotations"], item["metadata"]["labels"][SUMMARY]
    return item


def documents(listed):
    return [record.as_json() for record in listed]


def test_a_listing_is_one_request_that_brings_whole_records_and_no_manifests(new_store, traffic):
    saved = [run(2, job="caf\udce9 模型", of_a_newer_trainops=[1]), run(1), run(0)]
    for record in saved:
        new_store().save(record, MANIFESTS)
    traffic.clear()

    assert documents(new_store().records()) == documents(saved)

    [(method, answer)] = traffic
    assert method == "GET"
    assert "A manifest" not in answer
    assert documents(new_store().records(MODEL.job, limit=1)) == documents(saved[1:2])


def test_records_start_no_kubectl_but_the_proxy(new_store, monkeypatch):
    monkeypatch.delattr(Kubectl, "attempt")
    store = new_store()

    assert store.save(run(0), MANIFESTS)
    assert store.save(run(0, user="ann"))
    assert store.ids() == ["run-0"]
    store.discard("run-0")
    assert store.ids() == []


@pytest.mark.parametrize("way", ["replace", "replace with the old summary", "patch", "apply"])
def test_a_record_that_another_client_has_changed_is_listed_as_it_is_now(new_store, namespace, way):
    new_store().save(run(0), MANIFESTS)
    changed = run(0, user="ann")
    item = as_released(changed)
    if way == "replace with the old summary":
        item["metadata"] = records.config_map(run(0), MANIFESTS)["metadata"]
    if way == "patch":
        patch = json.dumps({"data": {"run.json": item["data"]["run.json"]}})
        namespace.kubectl("patch", "configmap", "trainops-run.run-0", f"--patch={patch}")
    else:
        words = ["apply", "--server-side", "--force-conflicts"] if way == "apply" else ["replace"]
        namespace.kubectl(*words, "--validate=false", "--filename=-", stdin=json.dumps(item))

    store = new_store()
    assert documents(store.records()) == [changed.as_json()]
    assert store.save(run(0, user="bo"))
    assert [record.user for record in new_store().records()] == ["bo"]


def test_a_summary_that_was_edited_is_ignored(new_store, namespace):
    new_store().save(run(0), MANIFESTS)
    namespace.kubectl("annotate", "--overwrite", "configmap", "trainops-run.run-0", f"{SUMMARY}={{")

    assert documents(new_store().records()) == [run(0).as_json()]


def test_a_record_that_outgrows_its_summary_loses_it(new_store, namespace):
    store, large = new_store(), run(0, last_lines=["x" * MOST_BYTES] * 5)

    assert store.save(run(0), MANIFESTS)
    assert store.save(large)

    assert documents(new_store().records()) == [large.as_json()]
    assert SUMMARY not in namespace.kubectl("get", "configmaps", "--output=json")


@pytest.mark.parametrize("most_by_name", [1, records.MOST_BY_NAME])
def test_released_records_are_listed_among_new_ones_and_nothing_is_written(
    new_store, namespace, traffic, monkeypatch, most_by_name
):
    monkeypatch.setattr(records, "MOST_BY_NAME", most_by_name)
    namespace.create(*(as_released(run(number)) for number in (0, 2, 4)))
    namespace.create(*(records.config_map(run(number), MANIFESTS) for number in (5, 6)))  # Restored
    for number in (1, 3):
        new_store().save(run(number), MANIFESTS)
    traffic.clear()

    assert documents(new_store().records()) == documents(map(run, range(6, -1, -1)))
    assert [method for method, _ in traffic] == ["GET"] * (3 if most_by_name == 1 else 6)


def test_a_listed_record_is_saved_with_its_manifests_unless_another_was_first(new_store):
    new_store().save(run(0), MANIFESTS)
    first, second = new_store(), new_store()
    assert first.records() == second.records()

    assert first.save(run(0, user="ann"))
    assert second.ids() == ["run-0"]
    assert not second.save(run(0, user="bo"))
    assert not new_store().save(run(0, user="cy"), "other")

    assert (second.load("run-0").user, second.manifests("run-0")) == ("ann", MANIFESTS)


def test_a_listing_goes_on_past_its_first_page(new_store, namespace):
    namespace.create(*(records.config_map(run(number), "-") for number in range(501)))

    assert [r.id for r in new_store().records()] == [f"run-{n}" for n in range(500, -1, -1)]
