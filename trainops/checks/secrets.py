"""Secrets that a job would carry into its runs' folders, images and records."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import Finding, did_you_mean, listing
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
ARGUMENTS_ARE_SHOWN = "arguments are in the run's record and in `ps`"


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
    """Find arguments and variables that are named like a secret, or that hold one."""
    known = [text for text in environment.secrets if len(text) >= settings.SHORTEST_GUESS]
    own = {name: environment.secret(name) for name in job.spec.secrets or ()}
    own = {name: value for name, value in own.items() if len(value) >= settings.SHORTEST_GUESS}
    for key, text in settings.as_written(job).items():
        section, _, rest = key.partition(".")
        guessed = [
            each for each in settings.secrets_in({key: text}) if not NO_SECRET.fullmatch(each)
        ]
        if section not in ("args", "params", "entry", "env"):
            continue
        where = job.where(section, *filter(None, [rest]))
        shown_in = "env is in the run's record" if section == "env" else ARGUMENTS_ARE_SHOWN
        if held := [name for name, value in own.items() if value in text]:
            remedy = f"Remove it, and have the job read the variable {held[0]}."
            yield Finding(where, f"{key} holds the secret {held[0]}, and {shown_in}", remedy)
        elif guessed or any(each in text for each in known):
            remedy = "Have the job read it from a variable, and name that under `secrets`."
            yield Finding(where, f"{key} looks like a secret, and {shown_in}", remedy, "warning")


def check_named_secrets(job: Job, environment: Environment) -> Iterator[Finding]:
    for name in job.spec.secrets or ():
        if name in job.spec.env:
            yield Finding(job.where("env", name), f"{name} is also under secrets", "Keep only one.")
        elif not environment.secret(name):
            hint = did_you_mean(name, environment.settings.trainops_secrets)
            yield Finding(
                job.where("secrets"),
                f"the secret {name} has no value",
                f"{hint}Export it in this shell, or add it to trainops_secrets in the inventory.",
            )


def _is_public(path: Path) -> bool:
    """Whether a .pem or .key file holds only certificates or a public key."""
    with path.open("rb") as file:
        start = file.read(1 << 20)
    return b"PRIVATE KEY" not in start and (b"CERTIFICATE" in start or b"PUBLIC KEY" in start)
