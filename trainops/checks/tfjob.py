"""A TFJob that the user wrote. Its schema has no enums, so most mistakes pass it, and then hang."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from common_io.address import TableAddress, parse
from common_io.config import Account
from trainops.config.document import Document, Keys, dotted, parse_documents
from trainops.config.schema import PLACEHOLDER, texts
from trainops.config.text import read_text
from trainops.errors import Finding, InputError, did_you_mean, listing
from trainops.paths import shown
from trainops.remote.kubectl import Kubectl
from trainops.runners.kubernetes.sight import endings
from trainops_files import limits

API_VERSION = "kubeflow.org/v1"
RESOURCE = "tfjobs.kubeflow.org"
ROLES = ("Chief", "Master", "Worker", "PS", "Evaluator")
CLEAN_POLICIES = ("None", "Running", "All")
RESTART_POLICIES = ("Never", "OnFailure", "ExitCode", "Always")
LONGEST_LABEL = 63

NAME = ("metadata", "name")
REPLICAS = ("spec", "tfReplicaSpecs")
CLEAN_POLICY = ("spec", "runPolicy", "cleanPodPolicy")

# Up to where a shell or a flag would end it. A comma may go on to a partition's next key.
TABLE = re.compile(r"""(?i)odps://[^\s/]+/tables/(?:[^\s,;"'\\&|<>]|(?<==)'\w+'|,(?=\w+=))+""")
FIELD = r"[a-z]\w*(?:\.[\w-]+|\[\d+\])*"


@dataclass(frozen=True)
class TFJobFile:
    text: str
    """What is applied. `document` holds every value as text, so it is only for the checks."""
    document: Document
    companions: list[Document]
    """The file's other objects, such as a ConfigMap."""

    @property
    def name(self) -> str:
        return str(self.at(NAME) or "")

    @property
    def roles(self) -> list[str]:
        specs = self.at(REPLICAS)
        return list(specs) if isinstance(specs, dict) else []

    def at(self, keys: Keys) -> Any:
        """None where there is nothing, whatever shape the file has."""
        value = self.document.data
        try:
            for key in keys:
                value = value[key]
        except (LookupError, TypeError):
            return None
        return value

    def count(self, role: str) -> int | None:
        """None if it is not a count."""
        typed = str(self.at((*REPLICAS, role, "replicas")) or 1)
        return int(typed) if re.fullmatch(r"[0-9]{1,9}", typed) else None

    def finding(self, keys: Keys, problem: str, remedy: str) -> Finding:
        return Finding(self.document.where(keys), f"{dotted(keys)} {problem}", remedy)


def read_tfjob(path: Path) -> TFJobFile:
    text = read_text(path)
    documents = parse_documents(text, shown(path))
    objects = [document for document in documents if isinstance(document.data, dict)]
    tfjobs = [d for d in objects if str(d.data.get("kind")).lower() == "tfjob"]
    if not tfjobs:
        where = objects[0].where(("kind",)) if objects else shown(path)
        remedy = "apply takes `kind: TFJob`. For a job.yml, use `invoke deploy --job`."
        raise InputError.at(where, "there is no TFJob in this file", remedy)
    if len(tfjobs) > 1:
        remedy = "Give each a file of its own."
        raise InputError.at(tfjobs[1].where(("kind",)), "a second TFJob starts here", remedy)
    return TFJobFile(text, tfjobs[0], [d for d in objects if d is not tfjobs[0]])


def check_file(file: TFJobFile, namespace: str) -> Iterator[Finding]:
    for document in (file.document, *file.companions):
        yield from document.findings
        yield from _check_namespace(document, namespace)
    for key, wanted in (("apiVersion", API_VERSION), ("kind", "TFJob")):
        if file.at((key,)) != wanted:
            yield file.finding((key,), f"is not {wanted}", f"Write `{key}: {wanted}`.")
    yield from _check_name(file)
    if not any(file.count(role) != 0 for role in file.roles):
        yield file.finding(REPLICAS, "has no replicas", "Give it at least a Chief or a Worker.")
    for role in file.roles:
        yield from _check_role(file, role)
    yield from _check_clean_policy(file)
    yield from _check_placeholders(file)


def tables_of(file: TFJobFile) -> dict[TableAddress, Keys]:
    """Those in commands and arguments, but for any that a variable completes."""
    tables: dict[TableAddress, Keys] = {}
    for keys, text in texts(file.at(REPLICAS), REPLICAS):
        for url in TABLE.findall(text) if {"command", "args"} & set(keys) else ():
            with suppress(ValueError):
                if "$" not in url:
                    tables.setdefault(parse(url)[0], keys)
    return tables


def check_tables(file: TFJobFile, account: Account) -> Iterator[Finding]:
    from trainops.data.maxcompute import sample

    for table, keys in tables_of(file).items():
        where = file.document.where(keys)
        try:
            if sample(account, table).row_count == 0:
                remedy = "Unless the job writes to it, check the partition."
                yield Finding(where, f"{table} is empty", remedy, "warning")
        except InputError as error:
            yield from (Finding(where, f"{f.where}: {f.problem}", f.remedy) for f in error.findings)


def check_in_cluster(file: TFJobFile, kubectl: Kubectl) -> Iterator[Finding]:
    if not _is_installed(kubectl):
        remedy = (
            "Install the training operator (trainops_addon_manifests), or write a job.yml: "
            "`invoke deploy` needs no operator."
        )
        yield file.finding(("kind",), "TFJob is not installed in this cluster", remedy)
        return
    if list(_check_name(file)):
        return
    if earlier := kubectl.get(RESOURCE, file.name):
        yield _name_is_taken(file, earlier)
    tried = kubectl.attempt(
        "apply", "--dry-run=server", "--validate=strict", "--filename=-", stdin=file.text
    )
    if tried.returncode != 0:
        yield from refusals(file, kubectl.cluster.environment.hide(tried.stderr))


def refusals(file: TFJobFile, stderr: str) -> Iterator[Finding]:
    """What kubectl said, each field at its line."""
    # A failed patch is printed whole before the cause, with any secret that it holds.
    said = stderr.rpartition('"STDIN": ')[2].strip()
    unknown = re.findall(r'unknown field "([^"]+)"', said)
    fields = [(path, "is not a field") for path in unknown]
    fields += re.findall(rf"(?m)(?:^\* |is invalid: )({FIELD}): (?:.+ in body )?(.+)", said)
    if not fields or (file.companions and "TFJob" not in said):
        problem = f"the cluster refuses it: {said.splitlines()[-1] if said else 'no reason given'}"
        yield Finding(file.document.name, problem, "Mend that and run the command again.")
        return
    for path, problem in fields:
        keys = tuple(int(key) if key.isdigit() else key for key in re.findall(r"[^.\[\]]+", path))
        remedy = "Check its spelling, type and indentation against `kubectl explain tfjob`."
        yield file.finding(keys, problem, remedy)


def _is_installed(kubectl: Kubectl) -> bool:
    """Discovery needs no rights beyond the namespace, as reading the definition would."""
    kubectl.run("get", "--raw", "/version", "--request-timeout=15s")  # Absent, or only away?
    return '"tfjobs"' in kubectl.attempt("get", "--raw", f"/apis/{API_VERSION}").stdout


def _name_is_taken(file: TFJobFile, earlier: dict[str, Any]) -> Finding:
    namespace = earlier["metadata"]["namespace"]
    remedy = (
        "To train anew, rename it, or first run "
        f"`kubectl delete tfjob {file.name} --namespace {namespace} --cascade=foreground`."
    )
    if earlier["metadata"].get("deletionTimestamp"):
        return file.finding(NAME, "is that of a TFJob that is being deleted", "Wait, or rename it.")
    if endings(earlier):
        problem = "is that of a TFJob that has already finished, and applying again reruns nothing"
        return file.finding(NAME, problem, remedy)
    problem = "is that of a TFJob that is still going. It is followed, and its pods stay the same"
    return replace(file.finding(NAME, problem, remedy), severity="warning")


def _check_namespace(document: Document, namespace: str) -> Iterator[Finding]:
    metadata = document.data.get("metadata")
    own = metadata.get("namespace") if isinstance(metadata, dict) else None
    if own and own != namespace:
        yield Finding(
            document.where(("metadata", "namespace")),
            f"the namespace is {own}, and the environment's is {namespace}",
            "Remove the line, or change trainops_namespace.",
        )


def _check_name(file: TFJobFile) -> Iterator[Finding]:
    """Each replica gets a Service called NAME-ROLE-INDEX."""
    suffixes = (f"-{role}-{(file.count(role) or 1) - 1}" for role in file.roles)
    longest = LONGEST_LABEL - max(map(len, suffixes), default=0)
    if not file.name:
        yield file.finding(NAME, "is missing", "Name the TFJob. generateName cannot be applied.")
    elif not re.fullmatch(r"[a-z]([a-z0-9-]*[a-z0-9])?", file.name):
        remedy = "Use a-z, 0-9 and -, and start with a letter."
        yield file.finding(NAME, "cannot name a replica's Service", remedy)
    elif len(file.name) > longest:
        problem = f"has {len(file.name)} characters, so the job would be accepted and then hang"
        yield file.finding(NAME, problem, f"With these roles it may have {longest}.")


def _check_role(file: TFJobFile, role: str) -> Iterator[Finding]:
    here = (*REPLICAS, role)
    if role.lower() not in map(str.lower, ROLES):  # The operator folds the case.
        remedy = f"{did_you_mean(role, ROLES)}Roles are {listing(ROLES)}."
        yield file.finding(here, "is not a role", remedy)
    if file.count(role) is None:
        yield file.finding((*here, "replicas"), "is not a count", "Write 0 or a greater number.")
    if (file.count(role) or 0) > limits.REPLICAS:
        yield file.finding((*here, "replicas"), "is too many", f"The limit is {limits.REPLICAS}.")
    yield from _check_choice(file, (*here, "restartPolicy"), RESTART_POLICIES)
    containers = (*here, "template", "spec", "containers")
    listed = file.at(containers)
    names = (file.at((*containers, index, "name")) for index, _ in enumerate(listed or ()))
    if "tensorflow" not in names:
        remedy = "Give the training container that name. The operator looks for no other."
        yield file.finding(containers, "has none named tensorflow", remedy)


def _check_choice(file: TFJobFile, keys: Keys, choices: tuple[str, ...]) -> Iterator[Finding]:
    if (typed := file.at(keys)) is not None and typed not in choices:
        remedy = f"{did_you_mean(str(typed), choices)}It may be {listing(choices, 'or')}."
        yield file.finding(keys, f'cannot be "{typed}"', remedy)


def _check_clean_policy(file: TFJobFile) -> Iterator[Finding]:
    for keys, _ in texts(file.document.data):
        if keys[-1] == CLEAN_POLICY[-1] and keys != CLEAN_POLICY:
            yield file.finding(keys, "does nothing here", "Move it under spec.runPolicy.")
    yield from _check_choice(file, CLEAN_POLICY, CLEAN_POLICIES)
    roles = {role.lower(): (*REPLICAS, role) for role in file.roles if file.count(role)}
    is_cleaned = file.at(CLEAN_POLICY) in ("Running", "All")
    if "ps" in roles and not is_cleaned:
        remedy = f"Set {dotted(CLEAN_POLICY)} to Running, or delete the TFJob afterwards."
        found = file.finding(roles["ps"], "will run for ever after the training", remedy)
        yield replace(found, severity="warning")
    if "evaluator" in roles and is_cleaned:
        problem = "is killed by cleanPodPolicy when the chief exits, perhaps before its last result"
        remedy = "Have the chief wait for it, or evaluate the final checkpoint on the chief."
        yield replace(file.finding(roles["evaluator"], problem, remedy), severity="warning")


def _check_placeholders(file: TFJobFile) -> Iterator[Finding]:
    for keys, text in texts(file.document.data):
        if "annotations" not in keys and (found := PLACEHOLDER.findall(text)):
            problem = f"still holds the placeholder {listing(found)}"
            yield file.finding(keys, problem, "Put in your own value.")
