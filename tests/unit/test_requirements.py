"""Reading requirements.txt, pyproject.toml and environment.yml."""

import json
import textwrap

import pytest

from tests.conftest import ROOT
from trainops.checks.lock import check_lock
from trainops.config.job import load_job
from trainops.errors import InputError
from trainops.images import access
from trainops.images.lock import Lock, read_lock
from trainops.images.wanted import wanted_by

PROJECT = '[project]\nname = "p"\nversion = "1"\n'


@pytest.fixture
def job(tmp_path):
    def write(files, sets=(), **keys):
        spec = {"framework": "command", "entry": ["true"], "requirements": next(iter(files))}
        for name, text in {"job.yml": json.dumps(spec | keys), **files}.items():
            (file := tmp_path / "job" / name).parent.mkdir(parents=True, exist_ok=True)
            file.write_text(textwrap.dedent(text))
        return load_job(tmp_path / "job", sets)

    return write


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("Six == 1.16 \\\n  --hash=sha256:00 # old", "Six==1.16"),
        ("a @ https://u:p@ss@h/a.zip ; os_name=='nt'", 'a @ https://h/a.zip ; os_name == "nt"'),
        ("-e git+https://token@h/a.git@v1#egg=a[b]", "a[b] @ git+https://h/a.git@v1"),
        ("git+ssh://git@h/a#egg=a&subdirectory=s", "a @ git+ssh://git@h/a#subdirectory=s"),
        ("git+ssh://git:word@h/a.git@main", "git+ssh://h/a.git@main"),
        ("https://h/a-1-py3-none-any.whl?x=1&Signature=s", "a @ https://h/a-1-py3-none-any.whl?x=1&Signature=hidden"),
        ("a@git+https://${USER}:${WORD}@${HOST}:${PORT}/a", "a @ git+https://${HOST}:${PORT}/a"),
        (".\\w\\a-1-py3-none-any.whl[b]", "a[b] @ file:w/a-1-py3-none-any.whl"),
        ("a @ file:w/a-1-py3-none-any.whl", "a @ file:w/a-1-py3-none-any.whl"),
        ("a @ file:///${PROJECT_ROOT}/w/a-1-py3-none-any.whl", "a @ file:w/a-1-py3-none-any.whl"),
        ("six; platform_release != 'a/b'", 'six; platform_release != "a/b"'),
    ],
)  # fmt: skip
def test_a_line_is_kept_in_one_form(job, line, kept):
    wanted = wanted_by(job({"r.txt": line, "w/a-1-py3-none-any.whl": ""}))
    assert wanted.requirements == [kept]
    assert Lock(wanted=wanted, platforms={}).format == (2 if "@" in kept else 1)


def test_options_are_read_in_each_of_pips_spellings(job):
    text = """
        -ihttps://a/simple --trusted-host a
        --extra-index-url="https://b/simple"
        -f my wheels
        --pre
        --prefer-binary
        --constraint=sub/c.txt
    """
    files = {"r.txt": text, "my wheels/a-1.zip": "", "sub/c.txt": "a<2\n-r d.txt", "sub/d.txt": "d"}
    wanted = wanted_by(job(files))
    assert wanted.options == [
        *("--index-url https://a/simple", "--trusted-host a", "--extra-index-url https://b/simple"),
        *("--find-links file:my%20wheels", "--pre yes"),
    ]
    assert (wanted.requirements, wanted.constraints) == (["d"], ["a<2"])
    assert list(wanted.files) == ["my wheels/a-1.zip"]


@pytest.mark.parametrize(
    ("name", "text", "where", "says"),
    [
        ("r.txt", "six\n--extra-index https://h", "r.txt:2", 'Did you mean "--extra-index-url"'),
        ("r.txt", "--find-links", "r.txt:1", "takes a value"),
        ("r.txt", "-", "r.txt:1", "not supported"),
        ("r.txt", "-c https://u:s3cret@h/c.txt", "r.txt:1", "Download it"),
        ("r.txt", "-i https://u:s3cret/x@h/simple", "r.txt:1", "write / as %2F"),
        ("r.txt", "-i u:s3cret@h/simple", "r.txt:1", "URL is not valid"),
        ("r.txt", "a b @ https://u:s3cret@h/a.zip", "r.txt:1", "is not a requirement"),
        ("r.txt", "hg+https://u:s3cret@h/a", "r.txt:1", "supported kind"),
        ("r.txt", "./a-1-py3-none-any.whl", "r.txt:1", "does not exist"),
        ("r.txt", "-e .", "r.txt:1", "has no pyproject.toml or setup.py"),
        ("r.txt", "-e ../lib", "r.txt:1", "outside the job's folder"),
        ("uv.lock", "", "job.yml:1", "uv export"),
        ("pyproject.toml", "[project\n", "pyproject.toml", "line 1"),
        ("pyproject.toml", '[project]\nname =\xa0"p"', "pyproject.toml", "no-break space"),
        ("pyproject.toml", '[project]\nname = "模型"', "pyproject.toml", "name: use ASCII"),
        ("pyproject.toml", "[tool.ruff]", "pyproject.toml", "has no [project]"),
        ("pyproject.toml", '[tool.poetry.dependencies]\na = "^1"', "toml", "poetry export"),
        ("pyproject.toml", PROJECT + 'dependencies = "a"', "toml", "project.dependencies"),
        ("pyproject.toml", PROJECT + 'requires-python = "3.9"', "toml", "not a range"),
        ("pyproject.toml", PROJECT + 'requires-python = "<3"', "toml", "no version fits"),
        ("pyproject.toml", PROJECT + "[tool.uv.sources]\na = {}", "toml", "give one of git"),
        ("e.yml", "name: a", "e.yml", "has no dependencies"),
        ("e.yml", "dependencies:\n- https://u:s3cret@h/a.conda", "e.yml:2", "not a conda package"),
        ("e.yml", "dependencies:\n- pip: six", "e.yml:2", "must be a list"),
        ("e.yml", "dependencies:\n- pip:\n  - six\n  - six=1", "e.yml:4", "not a requirement"),
    ],
)
def test_a_mistake_is_named_with_its_place_and_no_password(job, name, text, where, says):
    with pytest.raises(InputError) as raised:
        wanted_by(job({name: text}))
    (finding,) = raised.value.findings
    assert finding.where.endswith(where)
    assert says in str(finding)
    assert "s3cret" not in str(finding)


@pytest.mark.parametrize(
    ("allowed", "chosen"),
    [(">=3.8", "3.11"), (">=3.12", "3.12"), ("<3.10", "3.9"), ("==3.10.12", "3.10.12")],
)
def test_the_python_is_the_nearest_that_the_project_allows(job, allowed, chosen):
    files = {"pyproject.toml": f'{PROJECT}requires-python = "{allowed}"'}
    assert wanted_by(job(files)).python == chosen
    with pytest.raises(InputError, match=r"job\.yml for 3\.7" if allowed != "<3.10" else "3.13"):
        wanted_by(job(files, python="3.7" if allowed != "<3.10" else "3.13"))


def test_extras_may_name_one_another_and_a_backend_says_where_the_packages_are(job):
    tables = """
        dependencies = ["a"]
        optional-dependencies = {Train = ["b", "p[log]"], log = ["c", "p[train]"], dev = ["d"]}
        [tool.setuptools.package-dir]
        "" = "python"
    """
    files = {"req/r.txt": "-e .[train]", "pyproject.toml": PROJECT + textwrap.dedent(tables)}
    wanted = wanted_by(job(files))
    assert wanted.requirements == ["a", "b", "c"]
    assert [project.roots for project in wanted.access.projects] == [("python",)]


def test_projects_that_name_each_other_are_read_once(job):
    tables = 'dependencies = ["{0}"]\n[tool.uv]\npackage = false\nsources.{0}.path = "{1}"'
    files = {
        "pyproject.toml": PROJECT + tables.format("q", "q"),
        "q/pyproject.toml": '[project]\nname = "q"\n' + tables.format("p", ".."),
    }
    assert wanted_by(job(files)).requirements == []


def test_a_workspaces_members_find_each_other_and_take_its_sources(job):
    root = """dependencies = ["a"]
[tool.uv]
workspace.members = ["libs/*"]
sources = {a.workspace = true, c.git = "https://h/c.git"}"""
    a = 'dependencies = ["b", "c"]\n[tool.uv.sources]\nb.workspace = true'
    files = {
        "pyproject.toml": PROJECT + root,
        "libs/a/pyproject.toml": f'[project]\nname = "a"\n{a}',
        "libs/b/pyproject.toml": '[project]\nname = "b"',
    }
    wanted = wanted_by(job(files))
    assert wanted.requirements == ["c @ git+https://h/c.git"]
    assert [project.name for project in wanted.access.projects] == ["p", "a", "b"]


def test_pytorchs_own_environment_yml_asks_for_the_torch_that_fits_the_job(job):
    text = """
        channels: [pytorch, nvidia, defaults]
        dependencies:
          - python>=3.9,<3.11
          - pytorch::pytorch=2.4.1=py3.10_cuda12.1_cudnn9.1.0_0
          - torchvision
          - pytorch-cuda=12.1
          - conda-forge::numpy >=1.24, <2
          - scipy==1.11.4
        variables: {A: b}
    """
    loaded = job({"environment.yaml": text}, resources={"gpu": 1})
    wanted = wanted_by(loaded)
    assert (wanted.python, wanted.torch) == ("3.10", "cuda")
    assert wanted.requirements == ["torch==2.4.1.*", "torchvision"]
    assert wanted.conda == ["numpy >=1.24,<2", "scipy ==1.11.4"]
    warnings = "\n".join(map(str, check_lock(loaded)))
    assert "not from defaults, nvidia and pytorch" in warnings
    assert "Move them to `env`" in warnings


def test_a_gpu_on_a_job_that_is_locked_for_the_cpu_is_a_trial_or_needs_a_new_lock(job):
    files, keys = {"r.txt": "torch"}, {"framework": "pytorch", "entry": "train.py"}
    locked = job(files, **keys)
    Lock(wanted=wanted_by(locked), platforms={}).write(locked.folder / "job.lock")
    assert list(check_lock(locked)) == []
    (trial,) = check_lock(job(files, ["resources.gpu=1"], **keys))
    (edited,) = check_lock(job(files, resources={"gpu": 1}, **keys))
    assert (trial.severity, edited.severity) == ("warning", "error")
    assert edited.problem == "pins torch for the CPU, and the job needs it for CUDA"


@pytest.mark.parametrize("name", ["tests/fixtures/format-1/job", "jobs/mnist", "jobs/easyrec"])
def test_a_released_lock_still_fits_and_is_written_as_it_was(name):
    lock = read_lock(file := ROOT / name / "job.lock")
    assert lock.fits(wanted_by(load_job(ROOT / name)))
    assert lock.model_dump() == json.loads(file.read_text())


def test_a_pinned_commit_keeps_the_variables_of_its_repository(job, monkeypatch):
    monkeypatch.setenv("TEAM", "1")
    own = wanted_by(job({"r.txt": "git+https://u:${TEAM}@h/${TEAM}/a.git@v${TEAM}"})).access
    pinned = own.public_line("a @ git+https://u:****@h/1/a.git@11f#subdirectory=1")
    assert pinned == "a @ git+https://h/${TEAM}/a.git@11f#subdirectory=1"
    assert own.complete_line(pinned) == "a @ git+https://h/1/a.git@11f#subdirectory=1"


def test_a_copy_keeps_all_but_the_passwords():
    kept = "git+ssh://git@h/a@v1 https://u:${WORD}@h/?token=${T} me@example.com https://h/@a/b"
    assert access.without_passwords(kept) == kept
    text = """a = ['https://u:p@h/a','https://t@h/t/ab-1/b?auth_key=k'] # https://${U}:p@h"""
    clean = """a = ['https://h/a','https://h/t/hidden/b?auth_key=hidden'] # https://h"""
    assert access.without_passwords(text) == clean
