"""Help and completion."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from invoke import Executor, Program
from invoke.parser import Parser

from tests.conftest import ROOT
from trainops.cli import namespace
from trainops.cli.program import Trainops

CONTEXTS = namespace.to_contexts()
# Each prints what its shell offers for the words in $LINE.
COMPLETE = {
    "bash": """
        source <($PROGRAM --print-completion-script bash)
        read -ra COMP_WORDS <<<"$LINE"
        $(complete -p $PROGRAM | sed 's/.*-F //; s/ .*//') $PROGRAM "${COMP_WORDS[-1]}"
        printf '%s\\n' "${COMPREPLY[@]}"
    """,
    "zsh": """
        source <($PROGRAM --print-completion-script zsh)
        words=(${=LINE})
        ${${(z)$(compctl -L $PROGRAM)}[3]}
        print -l -- ${(M)reply:#$words[-1]*}
    """,
    "fish": "$PROGRAM --print-completion-script fish | source; complete --do-complete $LINE",
}


@pytest.mark.parametrize("name", namespace.task_names)
def test_every_task_has_an_example_that_parses(name):
    [example] = re.findall(r"Example: (?:invoke|trainops) (.*)", namespace[name].__doc__)
    [parsed] = Parser(CONTEXTS).parse_argv(shlex.split(example))
    assert parsed.name == name
    assert all(argument.help for argument in parsed.args.values())


def shell_says(shell, script, **env):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    env = os.environ | {"PATH": path, **env}
    return subprocess.check_output([shell, "-c", script], cwd=ROOT, env=env, text=True)


@pytest.mark.parametrize("program", ["invoke", "trainops"])
def test_help_and_hints_name_the_program_that_was_run(program, tmp_path):
    script = f"{program} deploy --help; {program} status absent 2>&1; true"
    said = shell_says("sh", script, TRAINOPS_HOME=str(tmp_path))
    assert f"Example: {program} deploy" in said
    assert f"`{program} runs --env local` lists them" in said


@pytest.mark.parametrize(
    "shell", [name for name in COMPLETE if name == "bash" or shutil.which(name)]
)
@pytest.mark.parametrize(
    ("line", "offered"),
    [
        ("invoke table.", {"table.head", "table.upload"}),
        ("invoke deploy --dr", {"--dry-run"}),
        ("trainops dep", {"deploy"}),
        ("trainops logs --fo", {"--follow"}),
        ("trainops deploy --env l", {"lab", "local"}),
        ("trainops deploy --env lab --job pad", {"paddle", "paddle-v1-mnist"}),
    ],
)
def test_a_real_shell_completes(shell, line, offered):
    assert (
        set(shell_says(shell, COMPLETE[shell], PROGRAM=line.split()[0], LINE=line).split())
        == offered
    )


def run_in(folder, program, *words, **options):
    """From an empty folder, so that whatever the command makes can be seen."""
    root = ["--search-root", ROOT] if program == "invoke" else []
    return subprocess.run(
        [Path(sys.executable).with_name(program), *root, *words],
        cwd=folder,
        env=os.environ | {"TRAINOPS_HOME": str(folder / "home")},
        text=True,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options,
    )


class NothingRuns(Executor):
    def execute(self, *tasks):
        pytest.fail(f"{tasks} would have run")


@pytest.fixture(params=["invoke", "trainops"])
def printed(request, capsys, monkeypatch):
    """What either program prints for some words, in this process."""
    monkeypatch.setattr(sys, "dont_write_bytecode", sys.dont_write_bytecode)
    handler = signal.getsignal(signal.SIGPIPE)

    def run(*words):
        if request.param == "invoke":
            program, root = Program(executor_class=NothingRuns), ["--search-root", str(ROOT)]
        else:
            program, root = Trainops(namespace=namespace, executor_class=NothingRuns), []
        with pytest.raises(SystemExit) as ended:
            program.run([request.param, *root, *words])
        out, err = capsys.readouterr()
        assert (ended.value.code, err) == (0, "")
        return out

    yield run
    signal.signal(signal.SIGPIPE, handler)


@pytest.mark.parametrize("name", namespace.task_names)
def test_help_is_help_wherever_it_stands(name, printed):
    expected = printed("--help", name)
    assert namespace[name].__doc__.splitlines()[0] in expected
    [example] = re.findall(r"Example: (?:invoke|trainops) (.*)", namespace[name].__doc__)
    words = shlex.split(example)
    assert printed(name, "--help") == printed(name, "-h") == expected
    for at in (0, 2, len(words)):  # The second is often between a flag and its value.
        assert printed(*words[:at], "--help", *words[at:]) == expected


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("deploy --no-such-flag --help", "deploy"),
        ("runs --limit many -h", "runs"),
        ("deploy --name status --help", "deploy"),
        ("logs status --help", "logs"),
        ("lab.up deploy --env lab --help", "deploy"),
        ("lab.up --help deploy", "lab.up"),
    ],
)
def test_help_is_for_the_task_that_has_the_flag(line, name, printed):
    assert printed(*line.split()) == printed("--help", name)


@pytest.mark.parametrize("program", ["invoke", "trainops"])
def test_help_for_init_makes_nothing(program, tmp_path):
    done = run_in(tmp_path, program, "init", "--help")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Make a workspace" in done.stdout
    assert not list(tmp_path.iterdir())


def test_a_users_own_task_keeps_its_short_flag(tmp_path):
    (tmp_path / "tasks.py").write_text(
        "from invoke import task\n"
        "from trainops.cli import namespace\n"
        "namespace.add_task(task(lambda c, host='': print('to', host)), 'greet')\n"
    )
    script = f"cd {tmp_path}; invoke greet -h npu1; invoke init -h"
    assert shell_says("sh", script).startswith("to npu1\nUsage: ")


@pytest.mark.parametrize("program", ["invoke", "trainops"])
@pytest.mark.parametrize("line", ["--help status", "--list", "init work"])
def test_a_reader_that_has_left_causes_no_traceback(program, line, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = run_in(tmp_path, program, *line.split(), stdout=writer)
    os.close(writer)
    assert done.stderr == ""
    assert done.returncode in (-signal.SIGPIPE, 128 + signal.SIGPIPE)


def test_a_reader_that_has_left_before_an_errors_json_causes_no_traceback(tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = run_in(tmp_path, "trainops", "check", "--job", "nope", "--json", stdout=writer)
    os.close(writer)
    assert "nope" in done.stderr
    assert "BrokenPipeError" not in done.stderr
    assert done.returncode == 128 + signal.SIGPIPE
