"""Name a combination that works: a job's default torch, and the remedy of a verdict."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from trainops.ascend.versions import order
from trainops.compatibility.rules import capability_of, of_machine, of_stack, torch_of
from trainops.compatibility.stack import Machine, Stack
from trainops.compatibility.table import Table, numbers
from trainops.errors import listing

USUAL_PYTHON = "3.11"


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


def advice(table: Table, machines: Sequence[Machine], python: str) -> str:
    """Name a combination that works on all the machines, or nothing if the table has none.

    It changes the least: the job's torch, then its Python, then the hosts' driver or CANN.
    """
    is_sound = not any(c.severity == "error" for m in machines for c in of_machine(table, m))
    if is_sound and (stack := _with_any_python(table, machines, python)):
        return f"This works: {_how(stack)}."
    bare = [replace(machine, driver="", cann="") for machine in machines]
    if not (stack := _with_any_python(table, bare, python)):
        return ""
    if stack.torch_npu:
        cann = table.canns_for(stack.torch_npu)[-1]
        driver = f"driver {paired}" if (paired := table.driver_for(cann)) else "its driver"
        return f"This works: CANN {cann} and {driver}, with {_how(stack)}."
    rows = [row for m in machines if (row := table.gpus.get(capability_of(table, m)))]
    first = max(table.cuda_drivers[numbers(stack.cuda)[0]], *(r.first_driver for r in rows), 0)
    last = min((row.last_driver for row in rows if row.last_driver), default=0)
    kinds = {row.kernel_modules for row in rows if row.kernel_modules}
    if len(kinds) > 1 or 0 < last < first:
        return ""
    modules = "".join(f" with {kind} kernel modules" for kind in kinds)
    drivers = f"{first} to {last}" if last else f"{first} or later"
    return f"This works: driver {drivers}{modules}, and {_how(stack)}."


def _how(stack: Stack) -> str:
    index = "" if stack.is_from_pypi else " from PyTorch's own index"
    build = f" (CUDA {stack.cuda}{index})" if stack.cuda else ""
    return f"{listing(stack.requirements)}{build} on Python {stack.python}"


def _with_any_python(table: Table, machines: Sequence[Machine], python: str) -> Stack | None:
    minor = numbers(python or USUAL_PYTHON)[1]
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
