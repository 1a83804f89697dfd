"""Stage the inputs of a JSON request on stdin. Prints JSON lines: progress, then the reply."""

import json
import sys
import time

from trainops_staging.inputs import Stager
from trainops_store.errors import StoreError

TELL_SECONDS = 0.25


class ProgressPrinter:
    def __init__(self) -> None:
        self._due = 0.0

    def tell(self, text: str) -> None:
        if time.monotonic() > self._due:
            self._due = time.monotonic() + TELL_SECONDS
            _print({"news": text})


def _print(message: object) -> None:
    sys.stdout.write(json.dumps(message) + "\n")
    sys.stdout.flush()


def main() -> None:
    stager = Stager(json.loads(sys.stdin.buffer.readline()), ProgressPrinter().tell)
    try:
        _print({"reply": stager.run()})
    except StoreError as error:
        _print({"error": [str(error.where), error.problem, error.remedy]})
    except OSError as error:
        remedy = "Fix that on the machine that holds the run's folder, and deploy again."
        _print({"error": [str(error.filename or "the data folder"), error.strerror, remedy]})


if __name__ == "__main__":
    main()
