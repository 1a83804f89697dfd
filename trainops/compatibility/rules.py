"""Compare versions by the table. No I/O.

An error is a pair that is known to fail. Whatever the table does not know is a warning.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from trainops.ascend.versions import is_same, order
from trainops.compatibility.stack import Machine, Stack
from trainops.compatibility.table import Table, numbers
from trainops.errors import Severity, listing


@dataclass(frozen=True)
class Conflict:
    problem: str
    severity: Severity = "error"
    is_unknown: bool = False
    """True if the table has no row to judge by."""


def unknown(what: str) -> Conflict:
    return Conflict(f"{what} is not in the compatibility table", "warning", is_unknown=True)


def of_machine(table: Table, machine: Machine) -> Iterator[Conflict]:
    """Compare the card, the driver and CANN with each other."""
    if machine.accelerator == "gpu":
        yield from _card_with_driver(table, machine)
    elif machine.cann and machine.driver:
        yield from cann_with_driver(table, "CANN", machine.cann, machine.driver)


def cann_with_driver(table: Table, package: str, cann: str, driver: str) -> Iterator[Conflict]:
    paired = table.driver_for(cann)
    if paired and order(driver) < order(paired):
        problem = f"{package} {cann} ships with driver {paired}, and {driver} is older"
        yield Conflict(problem, "warning")


def of_stack(table: Table, stack: Stack, machine: Machine) -> Iterator[Conflict]:
    """Compare a job's torch and Python with the machine."""
    compare = _on_gpu if machine.accelerator == "gpu" else _on_npu
    return compare(table, stack, machine)


def capability_of(table: Table, machine: Machine) -> str:
    return machine.capability or table.capability_of(machine.card)


def _card_with_driver(table: Table, machine: Machine) -> Iterator[Conflict]:
    capability = capability_of(table, machine)
    card = machine.card or f"compute capability {capability}"
    if not (row := table.gpus.get(capability)):
        if machine.card or capability:
            yield unknown(card)
        return
    if machine.driver:
        branch, has = numbers(machine.driver)[0], f"not {machine.driver}"
        if branch < row.first_driver:
            yield Conflict(f"{card} needs driver {row.first_driver} or later, {has}")
        if branch > row.last_driver > 0:
            yield Conflict(f"{card} needs driver {row.last_driver} or earlier, {has}")
    if row.kernel_modules and machine.kernel_modules not in ("", row.kernel_modules):
        kinds = f"{row.kernel_modules} kernel modules, not the {machine.kernel_modules} ones"
        yield Conflict(f"{card} needs the {kinds}")


def _on_gpu(table: Table, stack: Stack, machine: Machine) -> Iterator[Conflict]:
    if not stack.cuda:
        yield Conflict(f"torch {stack.torch} is a CPU build, and cannot use the cards")
        return
    build = f"torch {stack.torch} for CUDA {stack.cuda}"
    oldest = table.cuda_drivers.get(numbers(stack.cuda)[0])
    if not oldest:
        yield unknown(f"CUDA {stack.cuda}")
    elif machine.driver and numbers(machine.driver)[0] < oldest:
        yield Conflict(f"{build} needs driver {oldest} or later, not {machine.driver}")
    row, capability = table.torch_row(stack.torch), capability_of(table, machine)
    kernels = row.on(machine.architecture).cuda.get(stack.cuda) if row else None
    if not kernels:
        yield unknown(f"{build} on {machine.architecture}" if machine.architecture else build)
    # Kernels also run on later cards of the same major number.
    elif capability and capability not in kernels and not _same_major(capability, kernels.last):
        card = machine.card or "the card"
        problem = (
            f"{build} has kernels for compute capability {kernels}, and {card} is {capability}"
        )
        yield Conflict(problem, "error" if capability in table.gpus else "warning")


def _same_major(one: str, other: str) -> bool:
    return numbers(one)[0] == numbers(other)[0] and numbers(one) >= numbers(other)


def _on_npu(table: Table, stack: Stack, machine: Machine) -> Iterator[Conflict]:
    if not stack.torch_npu:
        yield Conflict(f"torch {stack.torch} cannot use the cards without torch_npu")
        return
    adapter, made_for = f"torch_npu {stack.torch_npu}", torch_of(stack.torch_npu)
    if numbers(made_for)[:2] != numbers(stack.torch)[:2]:
        yield Conflict(f"{adapter} is for torch {made_for}, not {stack.torch}")
    pythons = table.torch_npu_python.get(made_for)
    if pythons and stack.python and stack.python not in pythons:
        yield Conflict(f"{adapter} is for Python {pythons}, not {stack.python}", "warning")
    if not (canns := table.canns_for(stack.torch_npu)):
        yield unknown(adapter)
    elif machine.cann and not table.cann_row(machine.cann):
        yield unknown(f"CANN {machine.cann}")
    elif machine.cann and not any(is_same(machine.cann, each) for each in canns):
        # The vendor lists what it tested, and forbids no other pair.
        problem = f"{adapter} is made for CANN {listing(canns, 'or')}, not {machine.cann}"
        yield Conflict(problem, "warning")


def torch_of(torch_npu: str) -> str:
    return ".".join(map(str, numbers(torch_npu)))
