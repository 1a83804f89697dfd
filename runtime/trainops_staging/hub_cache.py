"""Shows a staged `hf://` input in huggingface_hub's cache layout, so that its name finds it."""

import os
import shutil

from trainops_supervisor.folder import Json

HUB_CACHE = ".huggingface"
"""In the data folder. No input's name starts with a dot."""


def add(data: str, item: Json) -> None:
    """`item["hub"]` has the repository's `folder`, the `commit`, and the `refs` that name it."""
    hub = item["hub"]
    top = os.path.join(data, HUB_CACHE, hub["folder"])
    for name in hub["refs"]:
        os.makedirs(os.path.dirname(os.path.join(top, "refs", name)), exist_ok=True)
        with open(os.path.join(top, "refs", name), "w") as file:
            file.write(hub["commit"])
    snapshot, staged = (
        os.path.join(top, "snapshots", hub["commit"]),
        os.path.join(data, item["place"]),
    )
    for root, _, names in os.walk(staged):
        place = os.path.normpath(os.path.join(snapshot, os.path.relpath(root, staged)))
        os.makedirs(place, exist_ok=True)
        for name in names:
            _link(os.path.join(root, name), os.path.join(place, name))


def _link(source: str, target: str) -> None:
    if os.path.lexists(target):  # Two inputs may hold files of one commit.
        return
    try:
        os.symlink(os.path.relpath(source, os.path.dirname(target)), target)
    except OSError:  # A volume with no links.
        shutil.copyfile(source, target)
