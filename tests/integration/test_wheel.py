"""The wheel, installed outside the checkout and used from a workspace, with no venv on PATH."""

import json
import os
import re
import subprocess
import textwrap
from pathlib import Path

import pytest

from tests import wheel
from tests.conftest import ROOT
from tests.easyrec import model_of, probe
from trainops import paths
from trainops_supervisor import tree


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return wheel.install(tmp_path_factory.mktemp("wheel"))


class Workspace:
    def __init__(self, program, folder):
        self.bin, self.folder = program.parent, folder
        unwanted = ("PYTHON", "VIRTUAL_ENV", "ANSIBLE_", "TRAINOPS_HOME")
        self.env = {k: v for k, v in os.environ.items() if not k.startswith(unwanted)}
        self.env |= {"PATH": "/usr/bin:/bin", "WORKSPACE_UNDER_TEST": str(folder)}

    def run(self, program, *words, status=0, cwd=None):
        done = subprocess.run(
            [self.bin / program, *words],
            cwd=cwd or self.folder,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, f"{done.stderr[-6000:]}\n{done.stdout[-3000:]}"
        return done

    def json(self, *words, status=0):
        return json.loads(self.run("trainops", *words, "--json", status=status).stdout)

    def write(self, files):
        for name, text in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(textwrap.dedent(text))


@pytest.fixture
def work(program, tmp_path):
    work = Workspace(program, tmp_path / "my work")
    work.run("trainops", "init", "my work", cwd=tmp_path)
    yield work
    tree.kill_all(lambda: tree.marked("WORKSPACE_UNDER_TEST", str(work.folder)))


@pytest.mark.slow
def test_the_example_leaves_a_model_that_loads_and_ranks(work):
    run = work.json("deploy")
    assert Path(run["output_dir"]).is_relative_to(work.folder / ".trainops")
    assert run["state"] == "succeeded"
    assert run["metrics"]["auc"] >= 0.91
    assert run["metrics"]["step"] == 400
    # EasyRec's own evaluation and export were of the last checkpoint, so neither was repeated.
    assert not (Path(run["output_dir"]) / "eval_result.txt").exists()
    assert not (Path(run["output_dir"]) / "export" / "superseded").exists()

    executive_and_student = {
        "age": (48, 18),
        "workclass": ("Private", "Private"),
        "education": ("Masters", "11th"),
        "education_num": (14, 7),
        "marital_status": ("Married-civ-spouse", "Never-married"),
        "occupation": ("Exec-managerial", "Other-service"),
        "relationship": ("Wife", "Own-child"),
        "capital_gain": (15000, 0),
        "capital_loss": (0, 0),
        "hours_per_week": (55, 12),
        "native_country": ("United-States", "United-States"),
    }
    high, low = probe("predict", model_of(run), json.dumps(executive_and_student))
    assert low < 0.1
    assert high > 0.9


def test_the_wheel_holds_what_the_checkout_does(work):
    carried = (work.folder / "toolkit").resolve()
    assert carried.is_relative_to(work.bin.parent)
    left_out = {".venv", "benchmarks", "bundle", "dist", "result", "scripts", "tests", "trainops"}
    folders = [p for p in ROOT.glob("[a-z]*") if p.is_dir() and p.name not in left_out]
    absent = [
        path
        for folder in (*folders, ROOT / "tests/hosts")
        for path in folder.rglob("*")
        if path.suffix in (".py", ".yml", ".j2", ".lock", ".gz", ".sh", ".toml")
        and not (carried / path.relative_to(ROOT)).exists()
    ]
    assert absent == []
    assert (carried / "requirements.lock").exists()
    for program in ("inventory/lab/hosts", "toolkit/scripts/benchmark.sh"):
        assert os.access(work.folder / program, os.X_OK)


def test_outside_a_workspace_the_hint_is_to_make_one(work, tmp_path):
    assert "trainops init DIR" in work.run("trainops", "deploy", status=2, cwd=tmp_path).stderr


def test_a_hint_names_a_page_by_its_path_in_the_workspace(work):
    (work.folder / "jobs/empty").mkdir()

    [finding] = work.json("check", "--job=empty", status=2)["findings"]

    page = finding["remedy"].split()[0]
    assert page == "toolkit/docs/train/jobs.md"
    assert (work.folder / page).is_file()


def test_the_old_scripts_find_the_installation(work):
    work.env["PATH"] += f":{work.folder}/bin"
    (work.folder / "bin").mkdir()
    (work.folder / "bin/trainops").symlink_to(work.bin / "trainops")  # As pipx does.
    assert "SSD" in work.run(work.folder / "toolkit/scripts/benchmark.sh", "-l").stdout
    flags = ["code_path", "mainfile_path", "test_data_path", "test_output_path", "uhub_imagename"]
    words = ["pack", *(f"--{flag}=absent" for flag in flags)]
    said = work.run(work.folder / "toolkit/scripts/tf_deploy.py", *words, status=2).stderr
    assert "--code_path" in said


def test_a_workspace_overrides_a_dockerfile_and_a_manifest(work):
    manifest = (ROOT / "manifests/jobs.yml.j2").read_text()
    work.write(
        {
            "inventory/site/hosts.yml": """
                all:
                  vars:
                    trainops_runner: kubernetes
                    trainops_kubeconfig: /dev/null
                    trainops_registry: 127.0.0.1:9/site
                    trainops_base_images: {cpu: "127.0.0.1:9/site/debian:12"}
            """,
            "dockerfiles/code.Dockerfile.j2": "FROM {{ base }}\nLABEL team=ours\n",
            "manifests/jobs.yml.j2": manifest.replace(
                "parallelism:", "activeDeadlineSeconds: 77\n  parallelism:"
            ),
        }
    )
    render = ("render", "--env=site", "--job=paddle", "--out=out")
    work.json(*render)
    rendered = "".join(p.read_text() for p in (work.folder / "out").glob("*") if p.is_file())
    assert "LABEL team=ours" in rendered
    assert "activeDeadlineSeconds: 77" in rendered
    assert "kind: ConfigMap" in rendered

    work.write({"dockerfiles/code.Dockerfile.j2": "# Ours.\nFROM {{ bse }}\n"})
    [finding] = work.json(*render, status=2)["findings"]
    assert finding["where"] == "dockerfiles/code.Dockerfile.j2:2"
    assert "bse" in finding["problem"]


def test_a_workspaces_role_runs_in_bootstrap_and_sees_an_overridden_template(work):
    work.write(
        {
            "inventory/site/hosts.yml": f"""
                header:
                  hosts:
                    here: {{ansible_connection: local, ansible_become: false}}
                  vars:
                    ansible_python_interpreter: {work.bin}/python
                    extra_roles: [greeting]
                    common_io_interpreters: []
            """,
            "roles/kubernetes/templates/registration.yml.j2": "ours: {{ inventory_hostname }}\n",
            "roles/greeting/tasks/main.yml": """
                - name: Greet
                  ansible.builtin.copy:
                    dest: "{{ inventory_dir }}/../../greeting"
                    content: "{{ lookup('trainops_template', 'roles/kubernetes/templates/join.yml.j2') }}"
                  vars: {kubernetes_is_control_plane: false}
            """,  # noqa: E501
        }
    )
    changes = work.json("bootstrap", "--env=site")["changes"]
    assert changes == [{"host": "here", "task": "Greet"}]
    greeting = (work.folder / "greeting").read_text()
    assert "kind: JoinConfiguration\nours: here" in greeting

    # The folder with one template in it has not hidden the role.
    listing = ("-i", "inventory/site", "toolkit/playbooks/site.yml", "--list-tasks")
    assert (
        "kubernetes : Ensure that the cluster exists"
        in work.run("ansible-playbook", *listing).stdout
    )


OWN_SCRIPT = """
    import argparse, os, pathlib
    parser = argparse.ArgumentParser()
    parser.add_argument("--out-dir", required=True)
    parser.add_argument("--data", default="data")
    parser.add_argument("--epochs", type=int, default=1)
    args = parser.parse_args()
    print("loss:", 1 / args.epochs)
    rows = pathlib.Path(args.data, "rows.csv").read_text()
    pathlib.Path(args.out_dir, "model").write_text(f"{rows} {os.environ.get('SEED')}")
"""


@pytest.fixture
def repository(program, tmp_path):
    """A user's own, in no workspace. Its folder `local` is code, and no inventory."""
    own = Workspace(program, tmp_path / "My Ranker")
    own.write({"train.py": OWN_SCRIPT, "local/prepare.sh": "", ".gitignore": "data\n*.pt\n"})
    own.run("/usr/bin/git", "init")
    own.run("/usr/bin/git", "add", ".")
    own.write({"data/rows.csv": "1,2", "old.pt": "", ".venv/x": ""})
    yield own
    tree.kill_all(lambda: tree.marked("WORKSPACE_UNDER_TEST", str(own.folder)))


def test_the_page_on_your_own_script_works_as_written(repository, tmp_path):
    page = (ROOT / "docs/train/own-script.md").read_text()
    repository.run("trainops", "init", tmp_path / "work")
    hosts = f"server ansible_connection=local\n[all:vars]\ntrainops_work_dir={tmp_path}/host\n"
    (tmp_path / "work/inventory/prod").rename(tmp_path / "work/inventory/example")
    (tmp_path / "work/inventory/prod").write_text(hosts)
    repository.env |= {"TRAINOPS_CACHE": str(paths.cache()), "HOME": str(tmp_path)}
    repository.env["PATH"] += f":{repository.bin}"
    installed = set(repository.bin.parent.rglob(".trainops"))

    for title in ("init", "train", "compare", "hosts"):
        (script,) = re.findall(rf"(?s)```sh title={title}\n(.*?)```", page)
        repository.run("/bin/bash", "-ec", script)

    top = repository.folder / ".trainops/local"
    assert (top / "runs/first/output/model").read_text() == "1,2 None"
    assert (top / "latest/My Ranker/model").read_text() == "1,2 2"
    copied = {path.name for path in (top / "runs/first/code").iterdir()}
    assert copied == {".gitignore", "job.lock", "job.yml", "local", "train.py"}
    assert len(list(tmp_path.glob("work/.trainops/prod/runs/*/output/model"))) == 1
    status = repository.run("/usr/bin/git", "status", "--porcelain").stdout
    assert [line for line in status.splitlines() if not line.startswith("A ")] == ["?? .venv/"]
    assert set(repository.bin.parent.rglob(".trainops")) == installed == set()
    below = repository.run("trainops", "runs", "--json", cwd=repository.folder / "local")
    assert len(json.loads(below.stdout)) == 2


def test_a_job_is_deployed_by_its_path_from_a_folder_that_is_no_project(repository, tmp_path):
    here = tmp_path / "elsewhere"
    here.mkdir()
    repository.folder, job = here, repository.folder
    assert repository.json("init", "--job", job)["warnings"] == []
    assert list(here.iterdir()) == []

    run = repository.json("deploy", "--job", job, "--set", "args.epochs=0", status=1)

    assert repository.json("resume", run["id"], "--set", "args.epochs=1")["state"] == "succeeded"
    assert [path.name for path in here.iterdir()] == [".trainops"]
