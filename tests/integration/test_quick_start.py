"""The quick start's own job, with the page's commands run as they are written."""

import os
import re
import subprocess
from pathlib import Path

from tests.conftest import INVOKE, ROOT

PAGE = (ROOT / "docs/start/quickstart.md").read_text()


def test_a_newcomer_s_script_trains_fails_its_rule_and_is_compared(cli):
    work = cli.folder / "work"
    cli("init", work)
    env = cli.env | {"PATH": f"{Path(INVOKE).parent}{os.pathsep}{os.environ['PATH']}"}

    def follow(title, status=0):
        (script,) = re.findall(rf"(?s)```sh title={title}\n(.*?)```", PAGE)
        done = subprocess.run(
            ["bash", "-ec", script], cwd=work, env=env, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    follow("write")
    follow("train")
    follow("fail", status=1)
    follow("compare")

    assert cli.json("status", "last")["reason_code"] == "expect_failed"
    latest = cli.home / "local/latest/line"
    assert latest.resolve() == cli.home / "local/runs/baseline/output"
    assert round(float((latest / "model.txt").read_text()), 2) == 3
    assert "baseline" in (work / "report.html").read_text()
