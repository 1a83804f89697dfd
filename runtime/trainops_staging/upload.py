"""Upload a run's output and logs once. Arguments: ADDRESS RUN_DIR OUTPUT_DIR [--last]."""

import os
import sys
import time
from typing import Callable

from trainops_store import address, transfer
from trainops_store.account import Account
from trainops_store.errors import StoreError, Unreachable
from trainops_supervisor import folder, output

LAST_PASS_SECONDS = 60


def saved_account() -> Account:
    saved = folder.read(os.path.join(os.environ[output.SECRETS_VARIABLE], output.STORE_FILE))
    if saved is None:
        sys.exit("the run was given no account for the store")
    return Account(**saved)


def upload(place: str, run_dir: str, output_dir: str, is_last: bool) -> None:
    account, top = saved_account(), address.parse(place)
    state = os.path.join(run_dir, "upload")
    sent = transfer.push(account, output_dir, top.join("output/"), state + "/output", live=True)
    if is_last and sent.unsettled:
        sys.exit("{} files of the output were still changing".format(sent.unsettled))
    manifest = os.path.join(run_dir, "manifest.json")
    if is_last and os.path.exists(manifest):
        transfer.push(account, manifest, top.join("manifest.json"), state + "/manifest")
    if is_last:
        print("{} files of output are at {}".format(sent.files, top.join("output/")), flush=True)
    logs = os.path.join(run_dir, "logs")
    transfer.push(account, logs, top.join("logs/"), state + "/logs", live=True)


def keep_trying(work: Callable[[], None], seconds: float) -> None:
    """Do the work, retrying for this long while the store is down. Exit if it fails."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            return work()
        except StoreError as error:
            if not isinstance(error, Unreachable) or time.monotonic() > deadline:
                sys.exit("{}: {}. {}".format(error.where, error.problem, error.remedy))
            print("{}: {}. Trying again.".format(error.where, error.problem), flush=True)
            time.sleep(1)


if __name__ == "__main__":
    last = "--last" in sys.argv[4:]  # The verdict depends on it.
    keep_trying(
        lambda: upload(sys.argv[1], sys.argv[2], sys.argv[3], last),
        LAST_PASS_SECONDS if last else 0,
    )
