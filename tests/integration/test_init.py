"""`init`. What a workspace can do is in test_wheel.py."""

import shutil
import subprocess

import pytest

from tests.conftest import ROOT
from trainops.errors import InputError
from trainops.operations.workspace import make_workspace


def test_a_second_time_changes_nothing_and_brings_no_example_back(tmp_path):
    make_workspace(tmp_path)
    (tmp_path / "jobs/easyrec/job.yml").write_text("mine")
    shutil.rmtree(tmp_path / "jobs/mnist")
    assert make_workspace(tmp_path).written == []
    assert (tmp_path / "jobs/easyrec/job.yml").read_text() == "mine"
    assert not (tmp_path / "jobs/mnist").exists()


def test_files_that_were_there_are_kept_and_named(cli):
    mine = {"jobs/easyrec/job.yml": "mine", ".gitignore": "*.ini\n", "toolkit/notes": "mine"}
    folder = cli.write("work", mine)
    done = cli("init", folder)
    assert "Kept as they were: .gitignore and jobs/easyrec/job.yml." in done.stdout
    assert "Add lines for .trainops/, .vault-password and .env." in done.stderr
    assert "toolkit: warning: is yours" in done.stderr
    assert {name: (folder / name).read_text() for name in mine} == mine
    assert (folder / "jobs/easyrec/job.lock").exists()


def test_the_link_follows_a_new_installation(tmp_path):
    make_workspace(tmp_path)
    (tmp_path / "toolkit").unlink()
    (tmp_path / "toolkit").symlink_to(tmp_path / "uninstalled")
    assert make_workspace(tmp_path).written == ["toolkit"]
    assert (tmp_path / "toolkit/playbooks/site.yml").exists()


def test_a_file_in_the_way_stops_it_before_anything_is_written(tmp_path):
    (tmp_path / "samples").touch()
    with pytest.raises(InputError, match="samples: is not a folder"):
        make_workspace(tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["samples"]


def test_trainops_itself_is_refused():
    with pytest.raises(InputError, match="is part of trainops itself"):
        make_workspace(ROOT)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_takes_the_examples_and_no_secret(tmp_path):
    written = make_workspace(tmp_path).written
    (tmp_path / ".trainops").mkdir()
    for name in (".trainops/kubeconfig", "inventory/prod/odps_config.ini", ".vault-password"):
        (tmp_path / name).touch()
    subprocess.run(["git", "init", "--quiet"], cwd=tmp_path, check=True)
    untracked = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore"]
    taken = subprocess.check_output(untracked, cwd=tmp_path, text=True).splitlines()
    assert sorted(taken) == sorted(set(written) - {"toolkit"})
