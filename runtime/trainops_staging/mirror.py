"""Copy `current/<job>` to the store, for a serving system to read. Arguments: ADDRESS ROOT JOB."""

import os
import sys
import tempfile
from functools import partial
from typing import Callable, Optional

from trainops_staging.upload import LAST_PASS_SECONDS, keep_trying, saved_account
from trainops_store import address, transfer
from trainops_store.account import Account
from trainops_supervisor import promotions


def mirror(account: Account, top: str, job: str, current: Callable[[], Optional[str]]) -> None:
    """Upload the pointer until it is what was last uploaded.

    Of two uploads at once, the older may land last. Its sender then sees that, and sends again.
    """
    sent, wanted = None, current()
    while wanted and wanted != sent:
        with tempfile.TemporaryDirectory() as scratch:
            path = os.path.join(scratch, "current")
            with open(path, "w") as file:
                file.write(wanted + "\n")
            transfer.push(account, path, address.parse(top).join("current/" + job), scratch)
        sent, wanted = wanted, current()


if __name__ == "__main__":
    place, root, name = sys.argv[1], sys.argv[2], os.fsencode(sys.argv[3]).decode()
    read = partial(promotions.current_run, root, name)
    keep_trying(partial(mirror, saved_account(), place, name, read), LAST_PASS_SECONDS)
