"""The mistakes that a TFJob's file alone shows."""

import re
from collections.abc import Iterator
from dataclasses import replace

from trainops.config.document import Keys, dotted
from trainops.config.schema import PLACEHOLDER, texts
from trainops.errors import Finding, did_you_mean, listing
from trainops.runners.kubernetes.tfjob.dialect import ARENA, KUBEFLOW, Dialect
from trainops.runners.kubernetes.tfjob.file import API_VERSION, NAME, REPLICAS, TFJobFile
from trainops_files import limits

ROLES = ("Chief", "Master", "Worker", "PS", "Evaluator")
CLEAN_POLICIES = ("None", "Running", "All")
RESTART_POLICIES = ("Never", "OnFailure", "ExitCode", "Always")
MAPPINGS = ("metadata", "labels", "spec", "runPolicy", "nodeSelector", "requests", "limits")
LONGEST_LABEL = 63


def check_file(file: TFJobFile, namespace: str, dialect: Dialect = KUBEFLOW) -> Iterator[Finding]:
    for document in (file.document, *file.companions):
        for keys in sorted(document.unspaced, key=document.where):
            if keys[-1] in MAPPINGS:
                document.expect_mapping(keys)
        yield from document.findings
    yield from check_namespaces(file, namespace)
    for key, wanted in (("apiVersion", API_VERSION), ("kind", "TFJob")):
        if file.at((key,)) != wanted:
            yield file.finding((key,), f"is not {wanted}", f"Write `{key}: {wanted}`.")
    yield from check_name(file)
    if not any(file.count(role) != 0 for role in file.roles):
        yield file.finding(REPLICAS, "has no replicas", "Give it at least a Chief or a Worker.")
    for role in file.roles:
        yield from _check_role(file, role)
    yield from _check_clean_policy(file, dialect)
    yield from _check_placeholders(file)


def check_namespaces(file: TFJobFile, namespace: str) -> Iterator[Finding]:
    for document in (file.document, *file.companions):
        metadata = document.data.get("metadata")
        own = metadata.get("namespace") if isinstance(metadata, dict) else None
        if own and own != namespace:
            yield Finding(
                document.where(("metadata", "namespace")),
                f"the namespace is {own}, and the environment's is {namespace}",
                "Remove the line, or change trainops_namespace.",
            )


def check_name(file: TFJobFile) -> Iterator[Finding]:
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


def _check_clean_policy(file: TFJobFile, dialect: Dialect) -> Iterator[Finding]:
    policy = dialect.clean_policy
    if dialect == ARENA and file.at(KUBEFLOW.policy) is not None:
        problem = "is not a field of this cluster's TFJob, which is Arena's"
        remedy = "Move cleanPodPolicy, backoffLimit and the deadlines directly under spec."
        yield file.finding(KUBEFLOW.policy, problem, remedy)
        return
    for keys, _ in texts(file.document.data):
        if keys[-1] == policy[-1] and keys != policy:
            remedy = f"Move it under {dotted(dialect.policy)}."
            yield file.finding(keys, "does nothing here", remedy)
    yield from _check_choice(file, policy, CLEAN_POLICIES)
    roles = {role.lower(): (*REPLICAS, role) for role in file.roles if file.count(role)}
    is_cleaned = (file.at(policy) or dialect.default_cleaning) in ("Running", "All")
    if "ps" in roles and not is_cleaned:
        remedy = f"Set {dotted(policy)} to Running, or delete the TFJob afterwards."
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
