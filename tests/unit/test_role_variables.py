"""A misspelt role variable gets a warning, and a variable of the user's own does not."""

import pytest

from trainops import paths
from trainops.config.environment import load_environment
from trainops.config.role_variables import check_role_variables


@pytest.fixture
def warnings(tmp_path, monkeypatch):
    """The warnings for a workspace with these files."""
    (tmp_path / "jobs").mkdir()
    monkeypatch.chdir(tmp_path)

    def check(variables, files=None):
        files = {
            "inventory/prod/hosts": "[header]\nh1\nh2\n",
            "inventory/prod/group_vars/header.yml": variables,
            **(files or {}),
        }
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        return list(check_role_variables(load_environment(tmp_path / "inventory/prod")))

    return check


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("base_time_server", "base_time_servers"),
        ("docker_enabeld", "docker_enabled"),
        ("kubernetes_kublet_config", "kubernetes_kubelet_config"),
        ("NPU_subnets", "npu_subnets"),
    ],
)
def test_a_typo_is_named_once_with_its_line(warnings, typed, meant):
    (warning,) = warnings(f"base_manage_swap: false\n{typed}: 1\n")
    assert warning.where == "inventory/prod/group_vars/header.yml:2"
    assert typed in warning.problem
    assert (warning.remedy, warning.severity) == (f'Did you mean "{meant}"?', "warning")


@pytest.mark.parametrize(
    ("variables", "files"),
    [
        ("base_url: x\ndocker_version: 24\nrack: 7\n", {}),
        ("base_time_server: x\nbase_time_servers: ['{{ base_time_server }}']\n", {}),
        ("base_time_server: x\n", {"roles/ntp/templates/conf.j2": "{{ base_time_server }}"}),
    ],
)
def test_a_variable_of_the_users_own_is_accepted(warnings, variables, files):
    assert warnings(variables, files) == []


def test_a_workspaces_role_is_checked_too_and_a_broken_one_is_left_to_ansible(warnings):
    files = {
        "roles/ntp/meta/argument_specs.yml": "argument_specs: {main: {options: {ntp_pool: {}}}}",
        "roles/broken/meta/argument_specs.yml": "argument_specs: [",
    }
    (warning,) = warnings("ntp_pol: x\n", files)
    assert warning.remedy == 'Did you mean "ntp_pool"?'


def test_the_default_environment_has_no_warning():
    assert list(check_role_variables(load_environment(paths.SOURCE / "inventory/local"))) == []
