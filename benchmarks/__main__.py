"""python -m benchmarks [NAME]..., or make bench ONLY=NAME."""

import importlib
import os
import sys

NAMES = ("startup", "deploy", "reader", "parts", "ssd", "transfer", "paddle_v1", "scale")
# These use the lab, and the last one removes it.
NEED_ROOT = ("cluster", "cold", "launcher", "bootstrap")

for name in sys.argv[1:] or NAMES + (NEED_ROOT if os.geteuid() == 0 else ()):
    for figure in importlib.import_module(f"benchmarks.{name}").measure():
        print(
            f"{figure.name}: {figure.ours:,.2f} against {figure.baseline:,.2f} {figure.unit}, "
            f"{figure.ours / figure.baseline:.2f}x (target: {figure.target})",
            flush=True,
        )
