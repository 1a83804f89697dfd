"""Making a workspace."""

import shlex
from dataclasses import asdict
from pathlib import Path

from trainops.cli.task import (
    print_findings,
    print_json,
    task,
)
from trainops.errors import InputError, listing
from trainops.paths import shown


@task(changes=True, folder="Where to make it. No file that is there is changed.")
def init(folder: str, json: bool = False) -> None:
    """Make a workspace: example inventories and jobs, to edit and keep in git.

    Example: invoke init work
    """
    from trainops.operations.workspace import make_workspace

    if not folder:
        raise InputError.at("init", "the folder's name is empty", "For this folder, give a dot.")
    made = make_workspace(Path(folder))
    print_findings(made.warnings)
    if json:
        print_json(asdict(made))
        return
    where = shown(made.folder)
    print(f"{where} is a workspace. Files added: {len(made.written)}.")
    if made.kept:
        print(f"Kept as they were: {listing(made.kept)}.")
    # A workspace has no tasks.py, so `invoke` is of no use there.
    print("Next: " + ("" if where == "." else f"cd {shlex.quote(where)} && ") + "trainops deploy")
