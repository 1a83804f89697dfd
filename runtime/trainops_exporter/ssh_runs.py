"""Runs of the SSH runner. A run's first host answers for it, as only that one has its verdict."""

import contextlib
import os
import pwd
import time
from typing import Iterator, Optional

from trainops_exporter import runs
from trainops_exporter.runs import Run
from trainops_exporter.textfile import Sample
from trainops_supervisor import claims, hosts_file, reported, state
from trainops_supervisor.catalog import FINAL
from trainops_supervisor.folder import Json, Launch


def collect(config: Json) -> Iterator[Sample]:
    root = os.path.join(_become(config["ssh_user"], config["work_dir"]), config["env"], "runs")
    try:
        ids = os.listdir(root)
    except FileNotFoundError:
        ids = []
    seen = []
    for run_id in ids:
        # One may be deleted meanwhile, or be no run of ours.
        with contextlib.suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            seen.append(_look(root, run_id, config["host"]))
    found = runs.recent(filter(None, seen))
    yield from runs.samples(found, "ssh")

    def mark(run: Run, is_taking: bool) -> bool:
        if is_taking:
            return reported.take_mark(os.path.join(root, run.id), run.launch)
        reported.give_back_mark(os.path.join(root, run.id), run.launch)
        return True

    runs.report(found, config, mark)


def _become(user: str, work_dir: str) -> str:
    """Work as the folder's owner: jobs can write there, and NFS may squash root. Return it."""
    account = pwd.getpwnam(user)
    if os.getuid() != account.pw_uid:
        os.initgroups(user, account.pw_gid)
        os.setgid(account.pw_gid)
        os.setuid(account.pw_uid)
    os.environ["HOME"] = account.pw_dir
    return os.path.join(account.pw_dir, os.path.expanduser(work_dir))


def _look(root: str, run_id: str, host: str) -> Optional[Run]:
    launch = _recent_launch(os.path.join(root, run_id))
    plan = launch and state.read(launch.plan, state.PLAN)
    if not (launch and plan):
        return None
    # Unless the folder is shared, only the first training host has records.
    record = state.read(os.path.join(launch.run_dir, "run.json")) or {}
    is_alive = claims.is_held(os.path.join(launch.run_dir, "alive"))
    is_ours = ((hosts_file.read(launch) or record).get("hosts") or [host])[0] == host
    if not is_ours or record.get("launch", launch.number) != launch.number:
        return None
    job, user = _text(plan, "about", "job"), _text(plan, "lineage", "user")
    run = Run(run_id, launch.number, job, user, "", os.path.getmtime(launch.plan))
    run = runs.from_folder(run, launch, is_alive, "its processes ended without a verdict")
    return runs.from_record(run, record) if record.get("state") in FINAL else run


def _recent_launch(run_dir: str) -> Optional[Launch]:
    """An old run costs two calls. A lead touches its folder every 10 s, as it writes its order."""
    names = os.listdir(os.path.join(run_dir, "launches"))
    launch = Launch(run_dir, max((int(name) for name in names if name.isdecimal()), default=1))
    return launch if os.path.getmtime(launch.dir) > time.time() - runs.KEPT_SECONDS else None


def _text(plan: Json, part: str, key: str) -> str:
    section = plan.get(part)
    return str(section.get(key) or "") if isinstance(section, dict) else ""
