import pytest

from tests.unit.test_manifests import container, pods, render

KEYS = {"replicas": {"chief": 1, "worker": 1}, "resources": {"worker": {"gpu": 2}}}


def hidden(pod):
    return {v["name"]: v["value"] for v in container(pod)["env"] if "VISIBLE" in v["name"]}


@pytest.mark.parametrize("form", ["jobs", "tfjob"])
@pytest.mark.parametrize(
    ("framework", "settings", "expected"),
    [
        ("tensorflow", {}, None),
        ("tensorflow", {"reserve_gpus": True}, "void"),
        ("pytorch", {}, "void"),
    ],
)
def test_a_pod_that_asks_for_no_gpu_gets_none(tmp_path, form, framework, settings, expected):
    found = pods(render(tmp_path, form, settings, framework=framework, **KEYS))
    assert hidden(found["chief"]).get("NVIDIA_VISIBLE_DEVICES") == expected
    assert "NVIDIA_VISIBLE_DEVICES" not in hidden(found["worker"])


def test_only_pods_with_gpus_get_the_runtime_class_and_the_pod_patch_has_the_last_word(tmp_path):
    def classes(**settings):
        found = pods(render(tmp_path, "jobs", settings, **KEYS))
        return [pod["spec"].get("runtimeClassName") for pod in found.values()]

    assert classes() == [None, None]
    assert classes(gpu_runtime_class="nvidia") == [None, "nvidia"]
    patch = {"spec": {"runtimeClassName": "own"}}
    assert classes(gpu_runtime_class="nvidia", pod_patch=patch) == ["own", "own"]
