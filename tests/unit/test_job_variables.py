"""The keys `env` and `secrets` of job.yml."""

import pytest

from trainops.config.job import load_job
from trainops.errors import InputError
from trainops.frameworks import make_plan
from trainops.operations.target import open_target
from trainops.plan import Layout


def load(tmp_path, text, *sets):
    (tmp_path / "job.yml").write_text(f"framework: pytorch\nentry: train.py\n{text}\n")
    return load_job(tmp_path, sets)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("env: {RANK: 0}", "job.yml:3: env.RANK is set by trainops"),
        ("env:\n  A: 1\n  TRAINOPS_X: 1", "job.yml:5: env.TRAINOPS_X is set by trainops"),
        ("env: {CUDA_VISIBLE_DEVICES: 0}", "Ask for cards under `resources`"),
        ("env: {1A: x}", "is not a variable's name"),
        ("env: {A: }", "env.A has no value"),
        ("env: {A: [1, 2]}", "env.A must be a single value"),
        ("env: [A=1]", "env must be keys with values"),
        ("env: {A: '${A}'}", "has no value\n  To take a token from the shell, name it under"),
        ("env: {A: '${checkpoint}'}", "uses ${checkpoint}, which has no value"),
        ("env: {PATH: 'bin:$PATH'}", "go in front of it anyway"),
        ("secrets: {HF_TOKEN: abc}", "must be a list of names, with no values"),
        ("secrets: [MASTER_ADDR]", "is set by trainops"),
        ("secrets: [hf_" + "a" * 34 + "]", "is a token, and not its name"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, problem):
    with pytest.raises(InputError) as error:
        load(tmp_path, text)
    assert problem in str(error.value)


def test_values_stay_as_written_and_names_keep_their_case(tmp_path):
    job = load(tmp_path, "env: {A: 1.10, a: no, B: 010, GONE: x}", "env.GONE=", "env.b=[1]")
    assert job.spec.env == {"A": "1.10", "a": "no", "B": "010", "b": "[1]"}


def test_a_job_overrides_what_is_only_a_default(tmp_path):
    job = load(tmp_path, "inputs: {m: hf://a/b}\nenv: {HF_HUB_OFFLINE: 0, NCCL_DEBUG: INFO}")
    plan = make_plan(job, Layout("run", "python", "/c", "/d", "/o", {"chief": ["h:1"]}))
    assert (plan.env["HF_HUB_OFFLINE"], plan.env["NCCL_DEBUG"]) == ("0", "INFO")
    assert plan.env["HF_HUB_CACHE"] == "/d/.huggingface"


def test_keys_that_a_job_does_not_use_leave_its_identity_as_it_was_released(tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job/job.yml").write_text("framework: command\nentry: [python, train.py]\n")
    (tmp_path / "hosts").write_text("localhost ansible_connection=local")
    request = open_target(str(tmp_path / "hosts"), str(tmp_path / "job")).request()
    assert request.fingerprint == "51fd5f5dd46a7561588a1cef2025c254239e7607c0a79288fee8ce64c11b7ca5"
