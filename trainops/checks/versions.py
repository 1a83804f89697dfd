"""Compare cards, drivers, CUDA or CANN, torch, Python and architecture, before anybody travels."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace

from trainops.compatibility import rules
from trainops.compatibility.choice import advice
from trainops.compatibility.rules import Conflict
from trainops.compatibility.stack import Machine, Stack
from trainops.compatibility.table import Table
from trainops.errors import Finding, listing

DECLARE = "Say it in trainops_hardware, or run this where the hosts are in reach."
EXTEND = "If you know what it fits, add a row in the file that trainops_compatibility names."
CUDA_PACKAGES = (
    *("nvidia-cuda-runtime", "nvidia-cuda-runtime-cu12", "nvidia-cuda-runtime-cu11"),
    *("cuda-toolkit", "cuda-version"),
)
MOST_NAMED = 5


@dataclass(frozen=True)
class Comparison:
    """One kind of machine, alone or with a job's software."""

    hosts: list[str]
    machine: Machine
    stack: Stack | None
    conflicts: list[Conflict]
    job: str = ""

    @property
    def where(self) -> str:
        more = [f"{len(self.hosts) - MOST_NAMED} more"] if self.hosts[MOST_NAMED:] else []
        return listing([*self.hosts[:MOST_NAMED], *more])

    @property
    def missing(self) -> list[str]:
        """What the comparison would have needed to know."""
        needed = ("card", "driver") if self.machine.accelerator == "gpu" else ("driver", "cann")
        names = (name for name in (*needed, "architecture") if not getattr(self.machine, name))
        return [name.replace("cann", "CANN") for name in names]

    @property
    def result(self) -> str:
        if any(each.severity == "error" for each in self.conflicts):
            return "conflict"
        if any(not each.is_unknown for each in self.conflicts):
            return "untested"
        return "unknown" if self.conflicts or self.missing else "fit"

    def as_json(self) -> dict[str, object]:
        known = asdict(self.machine) | (asdict(self.stack) if self.stack else {})
        facts = {key: value or None for key, value in known.items() if isinstance(value, str)}
        del facts["name"]
        about = {"job": self.job or None, "hosts": self.hosts, "result": self.result}
        return about | facts | {"not_compared": self.missing}

    def __str__(self) -> str:
        machine = self.machine
        labelled = {"": machine.card, "driver ": machine.driver, "CANN ": machine.cann}
        facts = [label + value for label, value in labelled.items() if value]
        facts += filter(None, (machine.architecture, str(self.stack or "")))
        return f"{self.where}: {', '.join(facts) or 'nothing is known'}: {self.result}"


@dataclass
class Verdict:
    comparisons: list[Comparison] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)


def stack_of(table: Table, versions: Mapping[str, str], architecture: str) -> Stack | None:
    """A lock's software, or None if it has no torch, or one whose build cannot be told."""
    torch, _, label = versions.get("torch", "").partition("+")
    library = next((versions[name] for name in CUDA_PACKAGES if name in versions), "")
    cuda, is_from_conda = _minor(library), "libtorch" in versions
    if named := re.match(r"cu(\d+)(\d)\b", label):
        cuda = f"{named[1]}.{named[2]}"
    elif label == "cpu":
        cuda = ""
    elif not (cuda or is_from_conda or "torch-npu" in versions):
        row = table.torch_row(torch)
        if label or not row or row.on(architecture).pypi:
            return None
    python, adapter = _minor(versions.get("python", "")), versions.get("torch-npu", "")
    return Stack(python, torch, cuda, adapter.partition("+")[0], not named) if torch else None


def compare(
    table: Table, machines: Sequence[Machine], stacks: Mapping[str, Stack | None], job: str = ""
) -> list[Comparison]:
    """Compare each kind of machine once. `stacks` has the job's software by architecture."""
    alike: dict[Machine, list[str]] = {}
    for machine in machines:
        alike.setdefault(replace(machine, name=""), []).append(machine.name)
    comparisons = []
    for machine, hosts in alike.items():
        conflicts, stack = list(rules.of_machine(table, machine)), stacks.get(machine.architecture)
        conflicts += rules.of_stack(table, stack, machine) if stack else ()
        comparisons.append(Comparison(hosts, machine, stack, conflicts, job))
    return comparisons


def findings_of(table: Table, comparisons: list[Comparison], may_refuse: bool) -> Iterator[Finding]:
    """A conflict is an error only if `may_refuse`, and no machine is free of conflicts."""
    refuses = may_refuse and all(each.result == "conflict" for each in comparisons)
    for each in comparisons:
        python = each.stack.python if each.stack else ""
        works = advice(table, [other.machine for other in comparisons], python)
        works = works or advice(table, [each.machine], python)
        for conflict in each.conflicts:
            remedy = " ".join(filter(None, (works, EXTEND if conflict.is_unknown else "")))
            severity = conflict.severity if refuses else "warning"
            yield Finding(each.where, conflict.problem, remedy or EXTEND, severity)
        if each.stack and each.missing:
            problem = f"{each.stack} was not compared with its {listing(each.missing, 'or')}"
            yield Finding(each.where, f"{problem}, which is not known here", DECLARE, "warning")


def _minor(version: str) -> str:
    return ".".join(version.split(".")[:2])
