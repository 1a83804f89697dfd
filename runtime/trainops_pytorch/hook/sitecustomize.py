"""Tells the supervisor of each signal that a rank catches, and leaves no other trace.

Python imports this as it starts. A script that handles SIGTERM by exiting 0 would otherwise look
like one that has finished.
"""

import contextlib
import importlib
import os
import signal
import sys


def report_signals() -> None:
    descriptor = int(os.environ.pop("TRAINOPS_SIGNALS_FD"))
    os.set_inheritable(descriptor, False)
    os.set_blocking(descriptor, False)
    signal.set_wakeup_fd(descriptor)
    if hasattr(os, "register_at_fork"):  # A pool ends its workers with SIGTERM.
        os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


def give_way() -> None:
    """Take this folder off the path, and import the sitecustomize that it has hidden, if any."""
    here, _, os.environ["PYTHONPATH"] = os.environ["PYTHONPATH"].partition(os.pathsep)
    sys.path.remove(here)
    own = sys.modules.pop(__name__)
    with contextlib.suppress(ModuleNotFoundError):
        importlib.import_module(__name__)
    sys.modules.setdefault(__name__, own)


report_signals()
give_way()
