"""Secrets that a job would carry into its runs' folders, images and records."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import Finding, listing
from trainops.paths import shown
from trainops.runs import settings

CREDENTIAL_FILES = re.compile(
    r"""(?:^|/)(?:
      \.env\.(?!(?:example|sample|template|dist)$)[^/]+ | \.envrc | [^/]+\.env
    | id_(?:rsa|dsa|ecdsa|ed25519)[\w-]* | secrets?\.(?:ya?ml|json|toml) | client_secret[^/]*\.json
    | [Aa]ccess_?[Kk]eys?\.csv | [^/]+\.kubeconfig
    | [._]netrc | \.pgpass | \.pypirc | \.npmrc | \.git-credentials | \.?vault[-_]?pass[^/]*
    | \.ossutilconfig | \.obsutilconfig | \.s3cfg | \.boto | [^/]*odps_config\.ini[^/]+
    | kubeconfig | admin\.conf | kaggle\.json | credentials\.json | service[-_]account[^/]*\.json
    | [^/]+\.(?:p12|pfx|keytab)
    )$
    | (?:^|/)\.(?:ssh|aws|kube|docker|gnupg|aliyun|azure|huggingface)(?=/)""",
    re.VERBOSE,
)
NO_SECRET = re.compile(r"(?i)true|false|yes|no|\(no value\)|\$.*|")
MAYBE_KEYS = (".pem", ".key")
MOST_NAMED = 30


def check_credential_files(job: Job, code: Sequence[Path]) -> Iterator[Finding]:
    found = [
        str(path)
        for path in code
        if CREDENTIAL_FILES.search(str(path))
        or (path.suffix in MAYBE_KEYS and not _is_public(job.folder / path))
    ]
    if names := found[:MOST_NAMED]:
        verb = "looks like a credential" if len(names) == 1 else "look like credentials"
        problem = f"{listing(names)} {verb}, and would be copied into every run and image"
        remedy = f"Move that away, or list each path in {shown(job.home / '.dockerignore')}."
        yield Finding(shown(job.home), problem, remedy, "warning")


def check_secret_arguments(job: Job, environment: Environment) -> Iterator[Finding]:
    """Find arguments that are named like a secret, or that hold one of the environment's."""
    known = [text for text in environment.secrets if len(text) >= settings.SHORTEST_GUESS]
    for key, text in settings.as_written(job).items():
        section, _, rest = key.partition(".")
        guessed = [
            each for each in settings.secrets_in({key: text}) if not NO_SECRET.fullmatch(each)
        ]
        if section in ("args", "params", "entry") and (guessed or any(k in text for k in known)):
            yield Finding(
                job.where(section, *filter(None, [rest])),
                f"{key} looks like a secret, and arguments are in the run's record and in `ps`",
                "Have the job read it from a file or a variable of the machine that it runs on.",
                "warning",
            )


def _is_public(path: Path) -> bool:
    """Whether a .pem or .key file holds only certificates or a public key."""
    with path.open("rb") as file:
        start = file.read(1 << 20)
    return b"PRIVATE KEY" not in start and (b"CERTIFICATE" in start or b"PUBLIC KEY" in start)
