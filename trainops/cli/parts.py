"""Tasks that get a file or folder past an upload cap."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from trainops.cli.task import (
    print_findings,
    print_result,
    progress_bar,
    task,
)
from trainops.errors import InputError, StageError, counted


@task(
    changes=True,
    file="The file or folder to split.",
    size="The most that a part may hold. MB is 1000² bytes and MiB 1024². Default: 50MiB.",
    out="The folder for the parts. Default: the file's name with .parts added, here.",
    overwrite="Replace the parts, index and script of another split in that folder.",
)
def split(
    file: str, size: str = "50MiB", out: str = "", overwrite: bool = False, json: bool = False
) -> None:
    """Cut a file or folder into parts, with an index and a script that joins them.

    Example: invoke artifact.split resnet50.pth.tar --size 50MiB --out resnet50
    """
    from trainops.config.sizes import bytes_in
    from trainops_parts import split as splitting
    from trainops_parts.index import INDEX_NAME, SCRIPT_NAME

    if not (part_size := bytes_in(size)):
        raise InputError.at("--size", f'"{size}" is not a size', "Write it like 50MiB or 80MB.")
    source = _path(file)
    folder = _path(out or f"{source.name or Path.cwd().name}.parts")
    with _progress("Splitting") as progress:
        index, warnings = splitting.split(str(source), part_size, str(folder), overwrite, progress)
    print_findings(f"{folder}: warning: {warning}" for warning in warnings)
    document = {
        "name": index.name,
        "kind": "folder" if index.is_folder else "file",
        "size": index.size,
        "sha256": index.sha256,
        "parts": [part._asdict() for part in index.parts],
        "out": folder.absolute(),
        "index": folder.absolute() / INDEX_NAME,
        "script": folder.absolute() / SCRIPT_NAME,
        "warnings": warnings,
    }
    print_result(
        json,
        document,
        f"Split {source} into {counted(len(index.parts), 'part')} in {folder}",
        f"  {index.size:,} bytes, SHA-256 {index.sha256}",
        f"  On the far side, run {SCRIPT_NAME}. It needs only the parts and Python 3.6.",
    )


@task(
    changes=True,
    folder="The folder that holds the parts.",
    out="The file or folder to make. Default: its original name, here.",
)
def join(folder: str, out: str = "", json: bool = False) -> None:
    """Verify parts and join them. An existing file is never replaced.

    Example: invoke artifact.join resnet50 --out resnet50.pth.tar
    """
    from trainops_parts import join as joining

    parts = _path(folder)
    with _progress("Joining") as progress:
        target = str(_path(out)) if out else joining.original(str(parts))[0]
        if target is None:
            problem = f"there is no index in {parts} to take a name from"
            raise InputError.at("--out", problem, "Name the file to make with --out.")
        joined = joining.join(str(parts), target, progress)
    print_findings(f"{parts}: warning: {warning}" for warning in joined.warnings)
    document = {
        "out": Path(target).absolute(),
        "kind": "folder" if joined.is_folder else "file",
        "size": joined.size,
        "sha256": joined.sha256,
        "part_count": joined.parts,
        "verified": joined.verified,
        "skipped": joined.was_there,
        "warnings": joined.warnings,
    }
    count = counted(joined.parts, "part")
    heading = f"Joined {count} into {target}"
    if joined.was_there:
        heading = f"{target} already matches the {count}"
    verdict = "verified" if joined.verified else "not verified"
    details = f"  {joined.size:,} bytes, SHA-256 {joined.sha256}, {verdict}"
    print_result(json, document, heading, details)


@contextmanager
def _progress(label: str) -> Iterator[Callable[[int, int], None] | None]:
    """Show progress on a terminal, and turn the library's errors into ours."""
    from trainops_parts.errors import PartsError, RefusedError

    try:
        with progress_bar(label) as progress:
            yield progress
    except PartsError as error:
        kind = InputError if isinstance(error, RefusedError) else StageError
        raise kind.at(error.where, error.problem, error.remedy) from error


def _path(text: str) -> Path:
    return Path(text).expanduser()
