"""Stages, dry runs and manifests are as the release gave them. Keys may be added."""

import json

import pytest

from tests.conftest import INVOKE, ROOT
from tests.documents import DOCUMENTS, SAMPLES, Workspace


def without_new_keys(today, released):
    if isinstance(today, dict) and isinstance(released, dict):
        return {k: without_new_keys(v, released[k]) for k, v in today.items() if k in released}
    if isinstance(today, list) and isinstance(released, list) and len(today) == len(released):
        return list(map(without_new_keys, today, released))
    return today


@pytest.mark.parametrize("name", DOCUMENTS)
def test_it_is_as_released(name, tmp_path):
    released = json.loads((SAMPLES / f"{name}.json").read_text())

    today = DOCUMENTS[name](Workspace(ROOT, INVOKE, tmp_path))

    assert without_new_keys(today, released) == released
