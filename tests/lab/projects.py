"""A project with conda, git and a package of its own."""

import re

from tests.integration.jobs import script_job
from tests.packages import commit

SCRIPT = """
    import own_git
    words = [subprocess.check_output(c, text=True).strip() for c in ("hello", ["jq", "-n", "1+1"])]
    print("has", own_git.SAYS, *words)
    save()
"""
PROJECT = '[project]\nname = "mine"\nversion = "1"\nscripts = {hello = "mine:hello"}'


def words_before_and_after_an_edit(lab, *site):
    """Yield what a run prints, and then what it prints once the project's command is edited."""
    commit(lab.folder / "repository", "own_git", "git")
    job = script_job(lab, SCRIPT, requirements="environment.yml")
    pip = f"[-e ., 'git+{(lab.folder / 'repository').as_uri()}@v1']"
    files = {"environment.yml": f"dependencies: [jq, pip: {pip}]", "pyproject.toml": PROJECT}
    lab("lock", "--job", lab.write("job", files))

    for word in ("first", "edited"):
        lab.write("job", {"src/mine.py": f"def hello(): print({word!r})"})
        done = lab("deploy", *site, "--job", job)
        yield re.search("has (git .*)", done.stdout + done.stderr)[1]
