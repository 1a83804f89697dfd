"""What `npu.status` and `gpu.status` share."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from trainops.cli.task import findings_json, print_findings, print_json
from trainops.errors import Finding, StageError

if TYPE_CHECKING:
    from trainops.accelerators.api import Accelerator, Host

COLUMNS = ("CARD", "NAME", "HEALTH", "MEMORY (MB)", "HELD BY")
H = TypeVar("H", bound="Host")


def show_hosts(
    kind: "Accelerator[H]",
    env: str,
    hosts: str | None,
    as_json: Callable[[H], object] | None,
    show: Callable[[H], None],
) -> int:
    """Survey the hosts, and show those that answer. Return 1 if one does not."""
    from trainops.config.environment import open_environment
    from trainops.operations.cards import host_names
    from trainops.remote.surveys import answered, failures

    environment = open_environment(env)
    found = kind.survey_each(environment, host_names(kind, environment, hosts))
    surveys, errors = answered(found).values(), failures(found)
    findings = [*errors, *(finding for host in surveys for finding in kind.warnings(host))]
    if as_json:
        print_json({"hosts": list(map(as_json, surveys))} | document_of(findings))
    else:
        for host in surveys:
            show(host)
    print_findings(findings)
    return StageError.exit_status if errors else 0


def document_of(findings: Iterable[Finding]) -> dict[str, object]:
    findings = list(findings)
    warnings = [f"{f.where}: {f.problem}" for f in findings if f.severity == "warning"]
    return findings_json(findings) | {"warnings": warnings}


def memory(used_mb: int | None, total_mb: int | None) -> str:
    return f"{'-' if used_mb is None else used_mb} / {total_mb}" if total_mb else "-"
