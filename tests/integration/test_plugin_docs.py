"""Every plugin is documented, and checks its arguments against what its documentation says."""

import ast
import inspect
import json
import runpy
import subprocess

import pytest
import yaml

from tests.playbooks import BIN, Site
from trainops import paths
from trainops.errors import StageError

PLUGINS = paths.SOURCE / "plugins"
FILTERS = runpy.run_path(str(PLUGINS / "filter/trainops_filters.py"))["FilterModule"]().filters()
SAMPLES = {"str": "x", "path": "x", "list": [], "dict": {}, "bool": False}


def names_in(*folders):
    return sorted({file.stem for folder in folders for file in (PLUGINS / folder).glob("*.py")})


def documentation(kind, names, *options):
    command = [BIN / "ansible-doc", f"--type={kind}", *options, *names]
    done = subprocess.run(
        command, cwd=paths.SOURCE, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def documents(kind, names):
    found = json.loads(documentation(kind, names, "--json"))
    return {name: found[name]["doc"] for name in names}


@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("module", names_in("action", "modules")),
        ("callback", names_in("callback")),
        ("lookup", names_in("lookup")),
        ("filter", sorted(FILTERS)),
    ],
)
def test_ansible_doc_shows_every_plugin(kind, names):
    page = documentation(kind, names)
    for name, doc in documents(kind, names).items():
        assert doc["short_description"], name
        assert doc["description"], name
        for option, spec in doc.get("options", {}).items():
            assert spec["description"].endswith("."), (name, option)
            assert option in page


def test_ansible_doc_lists_every_task_with_its_summary():
    listed = json.loads(documentation("module", ["ansible.legacy"], "--list", "--json"))
    for doc in documents("module", names_in("modules")).values():  # An alias is not listed.
        assert listed[f"ansible.legacy.{doc['module']}"] == doc["short_description"].rstrip(".")


@pytest.mark.parametrize("name", sorted({*names_in("modules")} - {*names_in("action")}))
def test_a_module_with_no_action_takes_the_documented_arguments(name):
    tree = ast.parse((PLUGINS / f"modules/{name}.py").read_text())
    values = {node.targets[0].id: node.value for node in tree.body if isinstance(node, ast.Assign)}
    options = yaml.safe_load(values["DOCUMENTATION"].value)["options"]
    for spec in options.values():
        del spec["description"]
    assert ast.literal_eval(values["ARGUMENTS"]) == options


def test_the_filters_take_the_documented_arguments():
    for name, doc in documents("filter", sorted(FILTERS)).items():
        _, *parameters = inspect.signature(FILTERS[name]).parameters
        assert sorted(doc["options"]) == sorted(["_input", *parameters])


def test_every_task_refuses_a_misspelt_argument(tmp_path):
    names, tasks = names_in("action", "modules"), []
    for name, doc in documents("module", names).items():
        arguments = {
            option: spec["choices"][-1] if "choices" in spec else SAMPLES[spec["type"]]
            for option, spec in doc.get("options", {}).items()
            if spec.get("required")
        }
        tasks.append({name: arguments | {"wroker": 1}, "ignore_errors": True})
    site = Site(tmp_path)
    site.play(*tasks, check=True)
    for name, said in zip(names, site.said.split("TASK [")[1:], strict=True):
        assert "wroker. Supported parameters" in " ".join(said.split()), name


@pytest.mark.parametrize(
    ("expression", "said"),
    [
        ("lookup('trainops_template', 'x', template_var={})", 'Did you mean "template_vars"'),
        ("[] | trainops_by_host(hostvars, 'x', defualt=1)", "unexpected keyword argument"),
    ],
)
def test_a_lookup_or_filter_refuses_a_misspelt_argument(tmp_path, expression, said):
    with pytest.raises(StageError, match=said):
        Site(tmp_path).play({"debug": {"msg": "{{ " + expression + " }}"}})


def test_the_manual_names_every_role_plugin_and_template():
    page = (paths.SOURCE / "docs/reference/roles.md").read_text()
    roles = [role.name for role in (paths.SOURCE / "roles").iterdir()]
    templates = [file.name for file in paths.SOURCE.glob("roles/*/templates/*")]
    names = [*roles, *templates, *names_in("action", "modules", "callback", "lookup"), *FILTERS]
    assert [name for name in names if f"{name}`" not in page] == []
