"""What `check --offline` finds in the example inventory, once it is filled in."""

import re
import shutil

import pytest

from tests.conftest import ROOT
from tests.integration.jobs import script_job

FILLED = {
    "<ssh user with sudo>": "ops",
    "<registry that has the images of Kubernetes>": "registry.invalid/k8s",
    "<registry host/namespace>": "registry.invalid/team",
    "<registry user>": "ops",
    "<base image, such as your registry/debian:12>": "registry.invalid/debian:12",
    "<nas host:/export>": "nas.invalid:/export",
    "<maxcompute endpoint>": "http://maxcompute.invalid/api",
    "trainops_bundle: ../../bundle": "",
}


@pytest.fixture
def check(cli):
    cli.env |= dict.fromkeys(["REGISTRY_PASSWORD", "ODPS_ACCESS_ID", "ODPS_ACCESS_KEY"], "hunter2")

    def check(changes, status, *flags):
        env = shutil.copytree(ROOT / "inventory/prod", cli.folder / "inventory/prod")
        hosts, variables = env / "hosts.yml", env / "group_vars/all/main.yml"
        hosts.write_text(re.sub(r"<address of node(\d)>", r"127.0.0.1\1", hosts.read_text()))
        for old, new in (FILLED | changes).items():
            variables.write_text(variables.read_text().replace(old, new or ""))
        job = script_job(cli, "save()")
        return cli("check", "--offline", "--env", env, "--job", job, *flags, status=status)

    return check


@pytest.mark.parametrize("source", ["[fd00::1]:/", "/srv/nas\nbase_storage_type: none"])
def test_it_is_ready_when_all_is_filled_in(check, source):
    source = f'"{source}"' if source.startswith("[") else source
    assert "is ready" in check({"<nas host:/export>": source}, 0).stdout


def test_a_placeholder_with_a_comma_is_refused(check):
    [image] = [text for text in FILLED if "," in text]
    assert f"still holds the placeholder {image}" in check({image: image}, 2).stderr


def test_that_placeholder_does_not_stop_a_job_with_its_own_base_image(check):
    [image] = [text for text in FILLED if "," in text]
    assert "is ready" in check({image: image}, 0, "--set", "base_image=debian:12").stdout


@pytest.mark.parametrize("source", ["/export", "nas.invalid/export", "nas.invalid:export"])
def test_an_nfs_source_needs_a_host_and_a_path(check, source):
    assert "is not an NFS export" in check({"<nas host:/export>": source}, 2).stderr


def test_it_is_not_called_ready_without_its_bundle(check):
    line = "trainops_bundle: ../../bundle"
    done = check({line: line}, 0)
    assert "holds no bundle" in done.stderr
    assert "ready" not in done.stdout


def test_every_placeholder_of_the_example_is_refused(cli):
    said = cli("check", "--offline", "--env", "prod", status=2).stderr
    for path in (ROOT / "inventory/prod").rglob("*.yml"):
        for placeholder in re.findall(r"(?m)^[^#\n]*(<.*?>)", path.read_text()):
            assert placeholder in said


@pytest.mark.parametrize(("age", "status"), [("0", 0), ("0s", 0), ("0d", 0), ("", 2), ("s", 2)])
def test_prune_takes_zero_in_any_unit(cli, age, status):
    cli("prune", "--older-than", age, status=status)
