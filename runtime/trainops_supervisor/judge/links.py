"""Make an output folder stand alone, so that a copy of it is the same model anywhere."""

import os
import shutil
import uuid
from typing import Dict, List

from trainops_supervisor import folder
from trainops_supervisor.folder import Json


def settle(plan: Json, run_dir: str, began: float) -> Dict[str, str]:
    """Make links within the output relative, and replace links to new files elsewhere by copies.

    Return the links that still lead to nothing in the output, by name, with their targets.
    """
    top = os.path.realpath(plan["output_dir"])
    for link in _links(top):
        target = os.path.realpath(link)
        if not folder.is_within(target, top) and _is_own_work(link, plan, run_dir, began):
            _replace_by_copy(link, target)
    stray = {}
    for link in _links(top):
        target = os.path.realpath(link)
        if not (os.path.exists(link) and folder.is_within(target, top)):
            stray[folder.name_of(link, top)] = os.readlink(link)
        elif os.readlink(link) != os.path.relpath(target, os.path.dirname(link)):
            folder.point(link, target)
    return stray


def _links(top: str) -> List[str]:
    paths = (os.path.join(root, n) for root, dirs, names in os.walk(top) for n in dirs + names)
    return list(filter(os.path.islink, paths))


def _is_own_work(link: str, plan: Json, run_dir: str, began: float) -> bool:
    """Whether this attempt wrote the link's target. An input or another run's model is older."""
    target, run_dir = os.path.realpath(link), os.path.realpath(run_dir)
    top = os.path.realpath(plan["output_dir"])
    if not os.path.exists(link) or os.path.getmtime(target) < began:
        return False
    if folder.is_within(target, os.path.dirname(run_dir)) and not folder.is_within(target, run_dir):
        return False
    if folder.is_within(target, os.path.realpath(plan["env"].get("TRAINOPS_DATA_DIR", top))):
        return False
    if not os.path.isdir(target):
        return os.path.isfile(target) and not target.startswith(("/proc/", "/sys/"))
    # A folder elsewhere could be of any size, so it must be the job's own or be named as an output.
    named = {pattern.split("/")[0] for patterns in plan["outputs"] for pattern in patterns}
    is_wanted = folder.name_of(link, top).split("/")[0] in named
    is_local = folder.is_within(target, os.path.realpath(plan["work_dir"]))
    return (is_wanted or is_local) and not folder.is_within(top, target)


def _replace_by_copy(link: str, target: str) -> None:
    draft = os.path.join(os.path.dirname(link), ".{}.tmp".format(uuid.uuid4().hex))
    if os.path.isdir(target):
        shutil.copytree(target, draft, symlinks=True, copy_function=_copy_if_regular)
        os.unlink(link)
    else:
        shutil.copy2(target, draft)
    os.replace(draft, link)


def _copy_if_regular(source: str, target: str) -> None:
    if os.path.isfile(source):
        shutil.copy2(source, target)
