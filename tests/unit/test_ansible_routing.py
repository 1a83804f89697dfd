"""The cache of Ansible's plugin routing gives what Ansible would, whatever state it is in."""

import subprocess
import sys

import pytest

from tests.conftest import ROOT
from trainops.config import ansible_routing

TEXT = b"plugin_routing: {lookup: {old: {redirect: a.b.new, version: 1.10}}}"
ROUTING = {"plugin_routing": {"lookup": {"old": {"redirect": "a.b.new", "version": "1.10"}}}}


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("TRAINOPS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_a_text_is_parsed_once_and_another_text_anew(monkeypatch):
    assert ansible_routing.parsed(TEXT, "id") == ROUTING
    assert ansible_routing.parsed(b"other: text", "id") == {"other": "text"}
    monkeypatch.delattr(ansible_routing, "_meta_yml_to_dict")
    assert ansible_routing.parsed(TEXT, "id") == ROUTING


def test_a_cache_that_is_damaged_or_cannot_be_written_does_no_harm(cache):
    cache.write_text("not a folder")
    assert ansible_routing.parsed(TEXT, "id") == ROUTING
    cache.unlink()
    ansible_routing.parsed(TEXT, "id")
    [file] = cache.glob("*/*.json")
    file.write_text("{")
    assert ansible_routing.parsed(TEXT, "id") == ROUTING


def test_ansible_reads_its_own_routing_through_the_cache(cache):
    script = "from trainops.config.environment import open_environment; open_environment('local')"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)

    assert any("plugin_routing" in file.read_text() for file in cache.glob("*/*.json"))
