"""TensorBoard's event files on this machine."""

import os
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

from trainops_supervisor import events


def event_files(root: Path) -> list[Path]:
    return [
        path
        for folder, _, names in os.walk(root)
        for name in names
        if "tfevents" in name and (path := Path(folder, name)).is_file()
    ]


def begun(path: Path) -> float:
    return events.begun(str(path))


def scalars(path: Path) -> Iterator[events.Scalar]:
    return events.scalars(str(path), google_crc32c.value)
