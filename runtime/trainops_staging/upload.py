"""Upload a run's output and logs once. Arguments: ADDRESS RUN_DIR OUTPUT_DIR [--last]."""

import os
import sys
import time

from trainops_store import address, transfer
from trainops_store.account import Account
from trainops_store.errors import StoreError, Unreachable
from trainops_supervisor import folder, output

LAST_PASS_SECONDS = 60


def upload(place: str, run_dir: str, output_dir: str, is_last: bool) -> None:
    saved = folder.read(os.path.join(os.environ[output.SECRETS_VARIABLE], output.STORE_FILE))
    if saved is None:
        sys.exit("the run was given no account for the store")
    account, top = Account(**saved), address.parse(place)
    state = os.path.join(run_dir, "upload")
    sent = transfer.push(account, output_dir, top.join("output/"), state + "/output", live=True)
    if is_last and sent.unsettled:
        sys.exit("{} files of the output were still changing".format(sent.unsettled))
    if is_last:
        print("{} files of output are at {}".format(sent.files, top.join("output/")), flush=True)
    logs = os.path.join(run_dir, "logs")
    transfer.push(account, logs, top.join("logs/"), state + "/logs", live=True)


def upload_with_retries(place: str, run_dir: str, output_dir: str, is_last: bool) -> None:
    """Upload, retrying the last pass while the store is down: the verdict depends on it."""
    deadline = time.monotonic() + (LAST_PASS_SECONDS if is_last else 0)
    while True:
        try:
            return upload(place, run_dir, output_dir, is_last)
        except Unreachable as error:
            if time.monotonic() > deadline:
                raise
            print("{}: {}. Trying again.".format(error.where, error.problem), flush=True)
            time.sleep(1)


if __name__ == "__main__":
    try:
        upload_with_retries(sys.argv[1], sys.argv[2], sys.argv[3], is_last="--last" in sys.argv[4:])
    except StoreError as error:
        sys.exit("{}: {}. {}".format(error.where, error.problem, error.remedy))
