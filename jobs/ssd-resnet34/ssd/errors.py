"""Failures that are reported as a message, without a traceback."""

import io
import os
import sys
from collections.abc import Callable
from typing import NoReturn, cast


class Failure(Exception):
    def __init__(self, message: str, status: int = 1) -> None:
        super().__init__(message)
        self.status = status


class BadInput(Failure):
    def __init__(self, message: str) -> None:
        super().__init__(message, status=2)


def run_program(main: Callable[[], None]) -> NoReturn:
    """Run `main`, then `os._exit`: TensorFlow's clean-up waits for ranks that may be gone."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    cast(io.TextIOWrapper, sys.stdout).reconfigure(line_buffering=True)
    try:
        main()
    except (Failure, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        os._exit(error.status if isinstance(error, Failure) else 1)
    os._exit(0)
