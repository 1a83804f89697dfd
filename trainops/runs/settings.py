"""A run's configuration as flat keys with text, so that two runs can be compared key by key."""

import re
from collections.abc import Iterable, Iterator, Mapping

from trainops.config import overrides
from trainops.config.job import Job
from trainops.config.settings import PREFIX
from trainops.runs.record import Request
from trainops_supervisor import masking

HIDDEN = masking.MASK
SHORTEST_GUESS = 6
"""A shorter value is hidden only under its own key: `token: 1` must not take every 1 with it."""
SECRET_NAME = (
    r"(?:password|passwd|passphrase|secret|credentials?|(?:api|access|private|secret|wandb)[-_]?key"
    r"|(?<![a-z])(?:pwd|(?<!use[-_])auth|authorization|(?:db|user|smtp|ftp)[-_]?pass)"
    r"|(?<!(?:pad|eos|bos|unk|sep|cls|ask|max|per|art|end|num|top)[-_])token)"
)
SECRET_VALUE = re.compile(
    rf"(?i)(?:{SECRET_NAME}(?:=|:? )(?:bearer |basic )?|\bbearer )(?!-)(\S+)"
    r"|://[^/\s:@]*:([^/\s@]+)@"
)


def as_written(job: Job) -> dict[str, str]:
    """The job file's keys as they were written, with the overrides applied."""
    written = job.document.data or {}  # A benchmark's job has no file.
    return dict(pair for key, v in written.items() for pair in _flat(key.lower(), v))


def of_job(job: Job, request: Request) -> dict[str, str]:
    of_environment = (item for item in request.sets if item.startswith(PREFIX))
    return as_written(job) | _inputs(request) | dict(overrides.pairs("--set", of_environment))


def of_request(request: Request) -> dict[str, str]:
    """The settings that the record holds, for when the job file cannot be read."""
    params = {f"params.{key}": value for key, value in overrides.pairs("--param", request.params)}
    sets = {key: value for key, _, value in (item.partition("=") for item in request.sets)}
    return sets | params | _inputs(request)


def is_secret(key: str) -> bool:
    return re.search(rf"(?i){SECRET_NAME}$", key) is not None


def secrets_in(settings: Mapping[str, str]) -> Iterable[str]:
    """Yield the values that look like secrets, to mask them: reports get passed around."""
    for key, text in settings.items():
        if is_secret(key):
            yield text
        if key != "secrets":  # It holds names, such as `HF_TOKEN WANDB_API_KEY`.
            yield from (match[1] or match[2] for match in SECRET_VALUE.finditer(text))


def without_secrets(settings: Mapping[str, str], known: Iterable[str] = ()) -> dict[str, str]:
    found = (*secrets_in(settings), *known)
    hidden = masking.forms(text for text in found if len(text) >= SHORTEST_GUESS)
    return {k: HIDDEN if is_secret(k) else masking.hide(v, hidden) for k, v in settings.items()}


def _inputs(request: Request) -> dict[str, str]:
    return {f"inputs.{name}": source for name, source in request.inputs.items()}


def _flat(key: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flat(f"{key}.{name}", inner)
    elif isinstance(value, list):
        yield key, " ".join(map(str, value))
    elif value is not None:
        yield key, str(value)
    elif key.startswith("args."):
        yield key, "(no value)"
