"""What `gitignore` leaves out of a job's code."""

import shutil
import subprocess

import pytest

from trainops.checks.files import check_job
from trainops.config.job import load_job
from trainops.images.code import code_files, copy_code

CODE = {"train.py", "job.yml", "job.lock", ".gitignore", "wandb/ours.py", "checkpoint-1/notes.md"}
IGNORED = {"data/big.csv", "data/small.csv", "lib/run.log"}
OF_TOOLS = {
    *("env/pyvenv.cfg", "env/lib/x.py", "conda/conda-meta/history"),
    *("out/checkpoint-500/trainer_state.json", "lib/wandb/run-1/files/log"),
}

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git")


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "repository/job"
    for name in CODE | IGNORED | OF_TOOLS:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "job.yml").write_text("framework: pytorch\nentry: train.py")
    (folder / ".gitignore").write_bytes(b"\xef\xbb\xbfdata/\r\n*.log\r\n*.lock\r\n")
    return folder


def code(folder, *sets):
    return set(map(str, code_files(load_job(folder, sets))))


def git(folder, *words):
    subprocess.run(["git", "-C", folder, *words], check=True, capture_output=True)


def test_only_a_job_that_asks_or_is_pytorch_leaves_them_out(folder):
    assert code(folder) == code(folder, "framework=command", "gitignore=true") == CODE
    everything = CODE | IGNORED | OF_TOOLS
    assert code(folder, "framework=command") == code(folder, "gitignore=false") == everything


def test_in_a_repository_git_decides(folder):
    git(folder.parent, "init")
    git(folder, "add", "--force", "data/small.csv")
    (folder.parent / ".gitignore").write_text("*.md")
    expected = CODE - {"checkpoint-1/notes.md"} | {"data/small.csv"}
    assert code(folder) == expected

    copy_code(load_job(folder), copy := folder / "data/run")
    assert set(map(str, code_files(load_job(copy, home=folder)))) == expected


def test_a_job_that_git_ignores_as_a_whole_keeps_its_code(folder):
    git(folder.parent, "init")
    (folder.parent / ".gitignore").write_text("job/")
    assert code(folder) == CODE


def test_dockerignore_brings_a_file_back(folder):
    (folder / ".dockerignore").write_text("!data/small.csv\n")
    assert code(folder) == CODE | {".dockerignore", "data/small.csv"}


def test_check_warns_of_an_argument_that_names_an_ignored_file(folder):
    (folder / "job.lock").unlink()
    job = load_job(folder, ["args.rows=./data/big.csv", "args.own=wandb/ours.py", "args.out=data"])
    (finding,) = (each for each in check_job(job) if "args" in each.problem)
    assert finding.problem.startswith("args names data/big.csv, which would not be copied")


def test_a_password_is_also_removed_from_the_lists_that_the_job_does_not_name(tmp_path):
    (folder := tmp_path / "job").mkdir()
    (folder / "job.yml").write_text("framework: pytorch\nentry: a.py\nrequirements: own.txt")
    names = "own.txt", "requirements-dev.txt", "poetry.lock"
    for name in names:
        (folder / name).write_text("lib @ git+https://ci:swordfish@git.example.com/lib.git")
    copy_code(load_job(folder), copy := tmp_path / "copy")
    clean = "lib @ git+https://git.example.com/lib.git"
    assert [(copy / name).read_text() for name in names] == [clean] * 3
