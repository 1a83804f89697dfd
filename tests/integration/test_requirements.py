"""Requirements in every form, from the lock to a run, with real uv, pip and git."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.integration.jobs import script_job
from tests.mirrors import LOGIN, PASSWORD, put, serving
from tests.packages import commit, publish, wheel
from trainops.config.job import load_job
from trainops.images import python_env, recipe
from trainops.images.lock import read_lock, this_platform

NOWHERE = "http://127.0.0.1:1"
SAYS = "save(text=json.dumps({name: __import__(name).SAYS for name in sys.argv[1:]}))"


@pytest.fixture
def index(cli):
    (folder := cli.folder / "served").mkdir()
    with serving(folder, wants_login=True) as server:
        server.folder, server.with_login = folder, server.url.replace("//", f"//{LOGIN}@")
        yield server


def job_with(cli, modules, files, script=SAYS, **keys):
    job = script_job(cli, script, args=modules.split(), requirements=next(iter(files)), **keys)
    cli.write("job", files)
    return job


def said(cli, job, *options):
    run = cli.json("deploy", "--job", job, *options)
    return json.loads(Path(run["output_dir"], "model").read_text())


def pins_of(job):
    return read_lock(job / "job.lock").platforms[this_platform()]


def forget_environment(job):
    shutil.rmtree(python_env.prefix_for(pins_of(job)))


def holding_the_password(*folders):
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return [file for file in files if PASSWORD.encode() in file.read_bytes()]


@pytest.fixture
def mixed(cli, index):
    """A job with a line of each kind. Its texts are unique, so no cache has its packages."""
    cli.env["INDEX_PASSWORD"] = "s3cret@pass"
    new = str(cli.folder)
    for version in "12":
        publish(index.folder / "simple", "own_private", version)
    wheel(index.folder, "own_url", says=new)
    wheel(cli.folder / "job/wheels", "own_linked", says=new, requires=["own-private"])
    wheel(cli.folder / "job/vendor 1", "own_local", says=new)
    first = commit(cli.folder / "repository", "own_git", new)
    lines = [
        f"--extra-index-url {index.url.replace('//', '//team:${INDEX_PASSWORD}@')}/simple",
        "--find-links wheels",
        "-c limits/constraints.txt",
        "own-linked",
        "./vendor 1/own_local-1-py3-none-any.whl",
        f"{index.with_login}/own_url-1-py3-none-any.whl",
        f"git+{(cli.folder / 'repository').as_uri()}@v1",
        "-e .",
    ]
    files = {
        "requirements.txt": "\n".join(lines),
        "limits/constraints.txt": "own-private<2\nunused==1",
        "pyproject.toml": '[project]\nname = "mine"\nversion = "1"',
        "src/mine/__init__.py": "SAYS = 'mine'",
    }
    names = ("own_linked", "own_local", "own_url", "own_git")
    expected = dict.fromkeys(names, new) | {"own_private": "1", "mine": "mine"}
    return job_with(cli, " ".join(expected), files), expected, first


def test_every_kind_of_line_is_pinned_and_no_password_is_kept(cli, index, mixed):
    job, expected, first = mixed
    cli("lock", "--job", job)
    text = (job / "job.lock").read_text()
    assert json.loads(text)["format"] == 2
    assert f"@{first}" in text
    assert str(job) not in text
    assert all(each.sha256 or each.name == "own-git" for each in pins_of(job).packages)

    commit(cli.folder / "repository", "own_git", "moved")
    moved = job.rename(cli.folder / "another checkout")
    assert not cli.json("lock", "--job", moved)["changed"]
    done = cli("deploy", "--job", moved)
    assert "requirements.txt:6: warning: the URL holds a password" in done.stderr
    assert PASSWORD not in done.stdout + done.stderr + text
    assert said(cli, moved) == expected

    (image := cli.folder / "image").mkdir()
    recipe.with_code(load_job(moved), "base", None).fill(image)
    assert "${INDEX_PASSWORD}" in (image / "root/data/requirements.txt").read_text()
    installed = python_env.prefix_for(pins_of(moved)).glob("lib/python3.11/site-packages")
    assert holding_the_password(cli.home, image, *installed) == []

    forget_environment(moved)  # The run's copy has no password, and the original still has.
    assert cli.json("resume", "last")["state"] == "succeeded"
    assert cli.json("lock", "--job", moved, "--upgrade")["changed"]
    assert said(cli, moved) == expected | {"own_git": "moved"}


def test_a_changed_file_is_noticed(cli, index, mixed):
    job, expected, _ = mixed
    cli("lock", "--job", job)
    wheel(job / "wheels", "own_linked", says="changed", requires=["own-private"])
    stale = cli("deploy", "--job", job, status=2).stderr
    assert "was made before wheels/own_linked-1-py3-none-any.whl changed" in stale
    cli("lock", "--job", job)
    assert said(cli, job) == expected | {"own_linked": "changed"}

    forget_environment(job)
    wheel(index.folder, "own_url", says="changed")
    cli.env["UV_CACHE_DIR"] = str(cli.folder / "another machine's")
    refused = cli("deploy", "--job", job, status=1).stderr
    assert "The file is not the one that was locked" in refused
    assert PASSWORD not in refused


@pytest.mark.slow
def test_a_bundle_stands_for_the_index_the_repository_and_the_wheels(cli, index, mixed):
    job, expected, _ = mixed
    cli("lock", "--job", job)
    cli("bundle", "--job", job, "--out", bundle := cli.folder / "bundle")
    assert holding_the_password(bundle / "python") == []
    for folder in (index.folder, cli.folder / "repository", job / "wheels", job / "vendor 1"):
        shutil.rmtree(folder)
    del cli.env["INDEX_PASSWORD"]
    cli.env |= {"TRAINOPS_CACHE": str(cli.folder / "empty"), "HTTPS_PROXY": NOWHERE}
    index.asked.clear()
    assert said(cli, job, "--set", f"trainops_bundle={bundle}") == expected
    assert index.asked == []


@pytest.mark.parametrize(
    ("line", "status", "remedy"),
    [
        ("--index-url http://team:s3cret-wrong@HOST/simple\nown-absent", 2, "Check the login"),
        ("--extra-index-url http://HOST/simple\nsix", 2, "Check the login"),
        ("x @ http://HOST/x-1-py3-none-any.whl?token=s3cret", 1, "Check the login"),
        ("x @ http://HOST/${IN_PATH}/x-1-py3-none-any.whl", 1, "Check the login"),
        ("x @ git+http://s3cret-token@HOST/x.git", 1, "Check the repository"),
        ("-i http://team:${NOT_SET}@HOST/simple\nx", 2, "Export NOT_SET"),
    ],
)
def test_a_refused_login_is_named_and_not_shown(cli, index, line, status, remedy):
    cli.env |= {"IN_PATH": "s3cret-path", "GIT_TERMINAL_PROMPT": "0"}
    job = job_with(
        cli, "", {"r.txt": line.replace("http://HOST", index.url).replace("HOST", index.url[7:])}
    )
    done = cli("lock", "--job", job, status=status)
    assert remedy in done.stderr
    assert PASSWORD not in done.stdout + done.stderr


def test_git_gets_its_login_and_not_on_its_command_line(cli, index):
    commit(index.folder / "lib", "own_git", str(cli.folder))
    spy = f'#!/bin/sh\necho "$@" >> "$0.log"\nexec {shutil.which("git")} "$@"'
    put(git := cli.folder / "bin/git", spy), git.chmod(0o755)
    cli.env |= {"PATH": f"{git.parent}:{cli.env['PATH']}", "WORD": "s3cret@pass"}
    url = index.url.replace("//", "//team:${WORD}@")
    job = job_with(cli, "own_git", {"r.txt": f"own-git @ git+{url}/lib/.git@v1"})
    cli("lock", "--job", job)
    cli.env["UV_CACHE_DIR"] = str(cli.folder / "another machine's")
    assert said(cli, job) == {"own_git": str(cli.folder)}
    assert "fetch" in git.with_suffix(".log").read_text()
    assert holding_the_password(git.parent, job, cli.home) == []


def test_a_token_in_a_path_stays_a_variable(cli, index):
    index.wants_login, cli.env["TOKEN"] = False, "s3cret-path"
    wheel(index.folder / "s3cret-path", "own_url", says=str(cli.folder))
    url = f"{index.url}/${{TOKEN}}/own_url-1-py3-none-any.whl"
    job = job_with(cli, "own_url", {"r.txt": f"own-url @ {url}"})
    cli("lock", "--job", job)
    assert [package.url for package in pins_of(job).packages] == [url]
    assert said(cli, job) == {"own_url": str(cli.folder)}


def test_a_uv_project_is_taken_as_it_is_and_an_edit_needs_no_new_environment(cli, index):
    cli.env |= {"UV_INDEX_OUR_TEAM_USERNAME": "team", "UV_INDEX_OUR_TEAM_PASSWORD": "s3cret@pass"}
    publish(index.folder / "tied", "own_tied", says="tied", requires=["own-free"])
    publish(index.folder / "tied", "own_free", "9")
    publish(index.folder / "open", "own_tied", says="a stranger's")
    publish(index.folder / "open", "own_free", "1")
    commit(cli.folder / "repository", "own_git", "git")
    project = f"""
        [project]
        name = "My.Project"
        version = "1.2"
        requires-python = "==3.10.*"
        dependencies = ["own-tied", "own_git>=1", "member"]
        scripts = {{ mine-hello = "mine:hello" }}
        [dependency-groups]
        dev = ["own-absent"]
        [tool.uv.workspace]
        members = ["libs/*"]
        [tool.uv.sources]
        own-tied = {{ index = "our-team", marker = "sys_platform == 'linux'" }}
        own-git = {{ git = "{(cli.folder / "repository").as_uri()}", tag = "v1" }}
        member = {{ workspace = true }}
        [[tool.uv.index]]
        name = "our-team"
        url = "{index.url}/tied"
        explicit = true
        [[tool.uv.index]]
        url = "{index.with_login}/open"
    """
    files = {
        "pyproject.toml": project,
        "src/mine/__init__.py": "def hello(): print('hello')",
        "libs/a/pyproject.toml": '[project]\nname = "member"\nversion = "1"',
        "libs/a/member.py": "SAYS = 'member'",
    }
    script = """
        from importlib.metadata import version
        hello = subprocess.check_output("mine-hello", cwd="/", text=True).strip()
        others = [__import__(name).SAYS for name in sys.argv[1:]]
        save(text=json.dumps([sys.version[:4], version("my-project"), hello, *others]))
    """
    job = job_with(cli, "own_tied own_free own_git member", files, script)
    cli("lock", "--job", job)
    assert said(cli, job) == ["3.10", "1.2", "hello", "tied", "1", "git", "member"]
    put(job / "src/mine/__init__.py", "def hello(): print('edited')")
    put(job / "pyproject.toml", (job / "pyproject.toml").read_text() + "[tool.ruff]\nfix = true")
    assert said(cli, job)[2] == "edited"
    assert len({run["image"] for run in cli.json("runs")}) == 1
    assert holding_the_password(cli.home) == []


def test_a_setup_py_is_asked_for_its_dependencies(cli):
    wheel(cli.folder / "job/wheels", "own_extra")
    setup = """
        from setuptools import setup
        setup(name="old", version="3", package_dir={"": "lib"}, py_modules=["old"],
              install_requires=["six==1.16.0"], extras_require={"a": ["own-extra"], "b": ["no"]})
    """
    files = {"r.txt": "-f wheels\n-e .[a]", "setup.py": setup, "lib/old.py": "SAYS = 'old'"}
    job = job_with(cli, "old own_extra", files)
    cli("lock", "--job", job)
    assert [each.requirement for each in pins_of(job).packages] == ["own-extra==1", "six==1.16.0"]
    put(job / "lib/old.py", "SAYS = 'edited'")
    assert said(cli, job) == {"old": "edited", "own_extra": "1"}
    put(job / "setup.py", (job / "setup.py").read_text().replace("1.16", "1.17"))
    assert "before setup.py changed" in cli("deploy", "--job", job, status=2).stderr


def test_a_dynamic_version_comes_from_the_backend_and_no_edit_makes_the_lock_stale(cli):
    project = """
        [build-system]
        requires = ["hatchling"]
        build-backend = "hatchling.build"
        [project]
        name = "mine"
        dynamic = ["version"]
        dependencies = ["six==1.16.0"]
        [tool.hatch.version]
        path = "src/mine/about.py"
    """
    files = {
        "pyproject.toml": project,
        "src/mine/about.py": "__version__ = '4.2'",
        "src/mine/__init__.py": "import six, importlib.metadata as m; SAYS = m.version('mine')",
    }
    cli("lock", "--job", job := job_with(cli, "mine", files))
    put(job / "src/mine/about.py", "__version__ = '4.3'")
    assert said(cli, job) == {"mine": "4.2"}


def test_source_archives_are_pinned_by_hash(cli):
    for name, folder in {"own_named": "job", "own_linked": "job/links"}.items():
        commit(cli.folder / f"{name}-1", name, str(cli.folder))
        shutil.make_archive(cli.folder / folder / f"{name}-1", "gztar", cli.folder, f"{name}-1")
    lines = "./own_named-1.tar.gz\n--no-index -f links\nown-linked"
    cli("lock", "--job", job := job_with(cli, "own_named own_linked", {"r.txt": lines}))
    assert [len(each.sha256) for each in pins_of(job).packages] == [1, 1]
    assert set(said(cli, job).values()) == {str(cli.folder)}


def test_an_environment_yml_brings_conda_packages_and_pip_goes_around_them(cli):
    wheel(cli.folder / "job", "own_local", requires=["Jinja2", "markupsafe<3"])
    environment = """
        name: mine
        channels: [defaults]
        dependencies:
          - python=3.10
          - jinja2=3.1.4=py310h06a4308_0
          - jq
          - pip:
            - ./own_local-1-py3-none-any.whl
    """
    script = """
        import jinja2, markupsafe
        from importlib.metadata import distributions
        jq = subprocess.check_output(["jq", "-n", "1+1"], text=True).strip()
        copies = len(list(distributions(name="markupsafe")))
        save(text=json.dumps([sys.version[:4], jinja2.__version__, markupsafe.__version__, jq, copies]))
    """  # noqa: E501
    job = job_with(cli, "", {"environment.yml": environment}, script)
    cli("lock", "--job", job)
    assert [each.name for each in pins_of(job).packages] == ["markupsafe", "own-local"]
    assert said(cli, job) == ["3.10", "3.1.4", "2.1.5", "2", 1]
    assert "not from defaults" in cli("check", "--job", job, "--offline").stderr

    put(job / "environment.yml", "dependencies: [own-absent]")
    refused = cli("lock", "--job", job, status=2).stderr
    assert "own-absent" in refused
    assert "under `pip:`" in refused


def test_an_environment_works_where_it_is_sent(cli, mixed):
    """As for an image or a host: it is built in one folder, and used in another."""
    job, expected, _ = mixed
    lines = "dependencies: [tqdm, pip: [-r requirements.txt]]"
    put(job / "environment.yml", lines)
    loaded = load_job(job, ["requirements=environment.yml"])
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("INDEX_PASSWORD", cli.env["INDEX_PASSWORD"])
        lock = python_env.lock_for(loaded, this_platform())
        (built := cli.folder / "built").mkdir()
        python_env.install_for_image(lock, this_platform(), built, str(there := cli.folder / "to"))
    (built / "python").rename(there)
    shutil.copytree(built / "packages", there, dirs_exist_ok=True)
    script = f"print({{name: __import__(name).SAYS for name in {list(expected)}}})"
    command, code = [there / "bin/python", "-c", script], {"TRAINOPS_CODE_DIR": str(job)}
    assert subprocess.check_output(command, env=code, text=True).strip() == str(expected)
    assert subprocess.run([there / "bin/tqdm", "--version"], env={}).returncode == 0
    assert holding_the_password(built / "packages") == []
