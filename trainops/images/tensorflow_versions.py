"""Choose a Python and the upper bounds on packages that a TensorFlow release needs."""

import re

from trainops.errors import InputError

# From each release on.
PYTHONS = {(0, 0): "3.6", (1, 13): "3.7", (2, 2): "3.8", (2, 8): "3.10", (2, 12): "3.11"}
# Before each release. These packages changed later in ways that TensorFlow had not foreseen.
LIMITS = {(2, 2): "numpy<1.20", (2, 9): "numpy<1.24", (2, 12): "protobuf<3.21", (2, 18): "numpy<2"}


def choose(ai_arch_v: str, python_version: str | None) -> tuple[str, list[str]]:
    """The Python and the requirements for UCloud's names, such as tensorflow-1.1.0."""
    if not (match := re.fullmatch(r"(?i)tensorflow-(\d+)\.(\d+)(\.\d+)?", ai_arch_v)):
        remedy = "Write it like tensorflow-1.15.5. For another framework, write a job.yml."
        raise InputError.at("--ai_arch_v", f'"{ai_arch_v}" is not a TensorFlow release', remedy)
    release = (int(match[1]), int(match[2]))
    pin = f"tensorflow=={match[1]}.{match[2]}{match[3] or '.*'}"
    limits = [limit for before, limit in LIMITS.items() if release < before]
    usual = PYTHONS[max(first for first in PYTHONS if first <= release)]
    return _python(python_version, usual) if python_version else usual, [pin, *limits]


def _python(name: str, usual: str) -> str:
    match = re.fullmatch(r"(?:python-)?3\.(\d+)(\.\d+)?", name)
    if not match or int(match[1]) < 6:
        remedy = f"Jobs need Python 3.6 or later. Leave the flag out to get {usual}."
        raise InputError.at("--python_version", f"{name} is not available", remedy)
    return f"3.{match[1]}"
