"""python -m benchmarks [NAME]..., or make bench ONLY=NAME."""

import importlib
import os
import sys

from benchmarks import NAMES, NEED_ROOT
from benchmarks.figure import IS_TINY

if IS_TINY:
    print("BENCH_TINY is set: the sizes are not those named, and the figures mean nothing.")
for name in sys.argv[1:] or NAMES + (NEED_ROOT if os.geteuid() == 0 else ()):
    for figure in importlib.import_module(f"benchmarks.{name}").measure():
        print(
            f"{figure.name}: {figure.ours:,.2f} against {figure.baseline:,.2f} {figure.unit}, "
            f"{figure.ours / figure.baseline:.2f}x (target: {figure.target})",
            flush=True,
        )
