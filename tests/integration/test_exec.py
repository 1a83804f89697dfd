"""`exec` on this machine, with both of its runners. tests/lab/team has pods, ssh and Docker."""

import json
import os
import pty
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import wait_for
from tests.integration.jobs import script_job

SURROUNDINGS = "json.dumps([os.getcwd(), sys.executable, dict(os.environ)])"
SCRIPT = f"save(me, {SURROUNDINGS}); wait('go'); me == 'chief-0' and save()"
WORDS = ["a b", "", "$(id) `id` $HOME", "'\"\\", "*", "a\nb", "--", "--help", "--env", "点击"]


def start(cli, runner):
    work = f"trainops_work_dir='{cli.folder}/work dir'" if runner == "ssh" else ""
    env = ("--env", cli.write("site", {"hosts": f"[all:vars]\n{work}\n"}))
    job = script_job(cli, SCRIPT, replicas={"chief": 1, "worker": 2})
    (job / "shutil.py").write_text("raise SystemExit('a file of the job hid a module')")
    cli("deploy", "--job", job, "--name", "j", "--detach", *env)
    wait_for(lambda: len(list(cli.folder.glob("*/site/runs/j/output/*-?"))) == 3)
    return env, next(cli.folder.glob("*/site/runs/j/output"))


def converse(start, lines):
    """Type each line once its cue has appeared at a terminal. Return the status and the screen."""
    ours, theirs = pty.openpty()
    own_terminal = lambda: os.login_tty(theirs)  # noqa: E731
    with start(stdin=theirs, stdout=theirs, stderr=theirs, preexec_fn=own_terminal) as process:
        os.close(theirs)
        screen, seen = "", 0
        for cue, line in lines:
            while cue not in screen[seen:]:
                screen += os.read(ours, 4096).decode(errors="replace")
            seen = screen.index(cue, seen) + len(cue)
            os.write(ours, line.encode())
    os.close(ours)
    return process.returncode, screen


# In short naps: Python notices a signal that came just before a sleep only when that sleep ends.
NAPS = "import time; print(6 * 7000); [time.sleep(0.1) for _ in range(600)]"
SESSION = [
    ("worker-0:", f"test -t 0 && python -uc '{NAPS}' && exit 1\n"),
    ("42000", "\x03"),
    ("worker-0:", "exit 5\n"),
]
"""At a terminal, Ctrl-C ends the shell's command, and not the shell."""


@pytest.mark.parametrize("runner", ["local", "ssh"])
def test_a_command_runs_as_the_replica_does(cli, runner):
    env, output = start(cli, runner)
    for role, replica in (((), "chief-0"), (("--role", "worker-1"), "worker-1")):
        show = f"import json, os, sys; print({SURROUNDINGS})"
        said = cli("exec", "j", *env, *role, "--", "python", "-c", show).stdout
        seen, real = json.loads(said), json.loads((output / replica).read_text())
        for each in (seen, real):
            each[2] = {name: text for name, text in each[2].items() if name not in ("PWD", "TERM")}
        assert seen == real

    echo = "import json, sys; print(json.dumps(sys.argv[1:])); sys.exit(7)"
    said = cli("exec", "j", *env, "--", "python", "-c", echo, *WORDS, status=7).stdout
    assert json.loads(said) == WORDS

    shell = cli.start("exec", "j", *env, "--role", "worker", stdin=subprocess.PIPE)
    script = "echo $TRAINOPS_ROLE-$TRAINOPS_INDEX; yes | head -1; kill -9 $$"
    assert (*shell.communicate(script), shell.returncode) == ("worker-0\ny\n", "", 137)

    words = ("exec", "j", *env, "--role", "worker")
    assert converse(lambda **streams: cli.start(*words, **streams), SESSION)[0] == 5

    assert "cannot run absent" in cli("exec", "j", *env, "--", "absent", status=127).stderr
    said = cli("exec", "j", *env, "--role", "ps", status=2).stderr
    assert "chief-0, worker-0 and worker-1" in said

    cli("exec", "j", *env, "--", "sh", "-c", 'touch "$TRAINOPS_OUTPUT_DIR/go"')
    cli("logs", "j", "--follow", *env)
    assert "has ended (succeeded)" in cli("exec", "j", *env, "--", "true", status=2).stderr


def test_the_trainops_program_passes_the_words_too(cli):
    env, _ = start(cli, "local")
    program = Path(sys.executable).with_name("trainops")
    words = [program, "exec", "j", *env, "--", "printf", "%s|", "a b", "-h"]
    assert subprocess.check_output(words, env=cli.env, stdin=subprocess.DEVNULL) == b"a b|-h|"
