#!/usr/bin/env bash
# The vendor's benchmark.sh, with its flags, in front of `invoke benchmark`.
set -euo pipefail
scripts=$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")
if [ -e "$scripts/../Makefile" ]; then
  make --silent --no-print-directory -C "$scripts/.." setup >&2
  python=$scripts/../.venv/bin/python
else # Installed from a wheel: the Python that runs `trainops`.
  python=$(dirname "$(readlink -f "$(command -v trainops || echo /)")")/python
  [ -x "$python" ] || python=python3
fi
exec "$python" "$scripts/benchmark_flags.py" "$@"
