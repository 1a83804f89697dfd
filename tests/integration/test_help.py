"""Help and completion."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from invoke.parser import Parser

from tests.conftest import ROOT
from trainops.cli import namespace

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
