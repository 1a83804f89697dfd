"""Storage and tables, tried from a pod of the job's own image."""

import hashlib
import json
import secrets
from pathlib import Path

from trainops.checks.tables import judge_table
from trainops.config.environment import Environment
from trainops.config.job import Job
from trainops.errors import Finding
from trainops.runners.kubernetes.manifests import SHARED_DIR
from trainops.runners.kubernetes.storage_pod import AgentError, StoragePod


def check_from_pod(window: StoragePod, job: Job, environment: Environment) -> list[Finding]:
    findings = []
    try:
        window.ask("write", path=f"{SHARED_DIR}/.probe-{secrets.token_hex(4)}", keep=False)
    except AgentError as error:
        problem = f"a pod cannot write to shared storage: {error}"
        remedy = "Check its room, and that the export lets the pod's user write."
        findings.append(Finding(environment.where("trainops_storage_claim"), problem, remedy))
    for name, table in ((n, table) for n, item in job.inputs.items() for table in item.tables):
        try:
            found = window.ask("table", table=str(table))
        except AgentError as error:
            remedy = "Check the table, and that pods can reach both MaxCompute and its tunnel."
            findings.append(Finding(job.where("inputs", name), f"from a pod, {error}", remedy))
        else:
            findings += judge_table(job, name, table, found["columns"], found["rows"])
    return findings


def memo(folder: Path, job: Job, environment: Environment, python: str) -> Path | None:
    """A file that exists once this check has passed for these inputs.

    None if it may not be remembered, since nothing else looks at the tables.
    """
    settings = environment.settings
    if settings.trainops_maxcompute_cluster_only and job.reads_tables:
        return None
    tables = sorted({t[:2] for item in job.inputs.values() for t in item.tables})
    pod = {"trainops_storage_claim", "trainops_pod_patch", "trainops_node_selector"}
    place = {"trainops_namespace", "trainops_kube_context", "trainops_common_io", *pod}
    inputs = [python, tables, environment.maxcompute, settings.model_dump(include=place)]
    return (
        folder / "checked" / hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    )
