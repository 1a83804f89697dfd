"""Name a combination that works: a job's default torch, and the remedy of a verdict."""

from collections.abc import Callable, Iterator, Sequence

from trainops.ascend.versions import order
from trainops.compatibility.rules import of_stack, torch_of
from trainops.compatibility.stack import Machine, Stack
from trainops.compatibility.table import Table, numbers


def choose(
    table: Table,
    machines: Sequence[Machine],
    python: str,
    allows: Callable[[Stack], bool] = lambda stack: True,
) -> Stack | None:
    """The best torch for this Python that fits all the machines, which have one accelerator.

    With nothing known of the hosts, pass `[Machine("gpu", architecture=...)]`.
    """
    return next(filter(allows, fitting(table, machines, python)), None)


def fitting(table: Table, machines: Sequence[Machine], python: str) -> Iterator[Stack]:
    """All that fit, best first: PyPI's builds, then the newest.

    Where a GPU's driver is not known, builds that run on older drivers come before newer ones.
    """
    if machines[0].accelerator == "gpu":
        stacks = _for_cuda(table, machines, python)
    else:
        stacks = _for_cann(table, python)
    for stack in stacks:
        if not any(any(of_stack(table, stack, machine)) for machine in machines):
            yield stack


def choose_any_python(table: Table, machines: Sequence[Machine], python: str) -> Stack | None:
    """As `choose`, with the nearest other Python if this one has no fit."""
    minor = numbers(python)[1] if python else 11
    nearest = sorted(range(8, 16), key=lambda other: abs(other - minor))
    return next(filter(None, (choose(table, machines, f"3.{each}") for each in nearest)), None)


def _for_cuda(table: Table, machines: Sequence[Machine], python: str) -> list[Stack]:
    stacks = []
    for version, row in table.torch.items():
        wheels = [row.on(machine.architecture) for machine in machines]
        for cuda in wheels[0].cuda if python in row.python else ():
            is_from_pypi = all(each.pypi == cuda for each in wheels)
            stacks.append(Stack(python, version, cuda, is_from_pypi=is_from_pypi))
    knows_drivers = all(machine.driver for machine in machines)

    def rank(stack: Stack) -> tuple[object, ...]:
        reach = 0 if knows_drivers else -numbers(stack.cuda)[0]
        return stack.is_from_pypi, reach, numbers(stack.torch), numbers(stack.cuda)

    return sorted(stacks, key=rank, reverse=True)


def _for_cann(table: Table, python: str) -> list[Stack]:
    releases = sorted(table.cann, key=order, reverse=True)
    return [
        Stack(python, torch_of(version), torch_npu=version)
        for cann in releases
        for version in sorted(table.cann[cann].torch_npu, key=numbers, reverse=True)
    ]
