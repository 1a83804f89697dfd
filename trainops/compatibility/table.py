"""Read known.yml, with a site's own rows over it."""

import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, ClassVar

from pydantic import AfterValidator, BeforeValidator, PlainValidator

from trainops.ascend.versions import is_same
from trainops.config.document import read_yaml
from trainops.config.environment import Environment
from trainops.config.schema import Mistake, Section, validate
from trainops.config.settings import Release
from trainops.config.values import Count, Text, as_list, one_of

KNOWN = Path(__file__).with_name("known.yml")
FORMAT = 1


def numbers(version: str) -> tuple[int, ...]:
    """The numbers that a version starts with: (2, 9, 0) for 2.9.0.post2+cpu."""
    found = re.match(r"\d+(\.\d+)*", version)
    return tuple(map(int, found[0].split("."))) if found else ()


@dataclass(frozen=True)
class Span:
    """Versions of two numbers, from one to another."""

    first: str
    last: str

    def __contains__(self, version: str) -> bool:
        return numbers(self.first) <= numbers(version)[:2] <= numbers(self.last)

    def __str__(self) -> str:
        return self.first if self.first == self.last else f"{self.first} to {self.last}"


def _span(value: object) -> Span:
    found = re.fullmatch(r"(\d{1,3}\.\d{1,3})(?: *- *(\d{1,3}\.\d{1,3}))?", str(value))
    if not found or numbers(found[1]) > numbers(found[2] or found[1]):
        raise Mistake(
            f'is not a range ("{value}")', "Write it like 3.10-3.13, the lower end first."
        )
    return Span(found[1], found[2] or found[1])


def _format(number: int) -> int:
    if number != FORMAT:
        raise Mistake(f"is {number}, and this trainops reads {FORMAT}", "Upgrade trainops.")
    return number


Range = Annotated[Span, PlainValidator(_span)]


class Gpu(Section):
    family: Text = ""
    cards: Annotated[list[Text], BeforeValidator(as_list)] = []
    first_driver: Count = 0
    last_driver: Count = 0
    kernel_modules: Annotated[str, BeforeValidator(one_of("kind", "open", "proprietary"))] = ""
    """The only kind that drives these cards, if one of them does not."""


class Wheels(Section):
    pypi: Release = ""
    cuda: dict[Release, Range] = {}


class Torch(Section):
    python: Range
    x86_64: Wheels = Wheels()
    aarch64: Wheels = Wheels()

    def on(self, architecture: str) -> Wheels:
        return self.aarch64 if architecture == "aarch64" else self.x86_64


class Cann(Section):
    driver: Release = ""
    torch_npu: Annotated[list[Release], BeforeValidator(as_list)] = []


class Table(Section):
    noun: ClassVar[str] = "table"

    format: Annotated[Count, AfterValidator(_format)] = FORMAT
    cuda_drivers: dict[Count, Count] = {}
    gpus: dict[Release, Gpu] = {}
    torch: dict[Release, Torch] = {}
    cann: dict[Release, Cann] = {}
    torch_npu_python: dict[Release, Range] = {}
    adapter_python: dict[Text, Range] = {}

    def capability_of(self, card: str) -> str:
        """The compute capability of a card, as in `Tesla V100-SXM2-32GB`. Empty if unknown."""
        named = [
            (len(name), capability)
            for capability, row in self.gpus.items()
            for name in row.cards
            if _words(name) in _words(card)
        ]
        return max(named, default=(0, ""))[1]

    def torch_row(self, version: str) -> Torch | None:
        """A release's own row, or that of its minor version."""
        wanted = numbers(version)
        same = [name for name in self.torch if numbers(name)[:2] == wanted[:2]]
        exact = [name for name in same if numbers(name) == wanted]
        return self.torch[(exact or same)[-1]] if same else None

    def cann_row(self, version: str) -> Cann | None:
        rows = reversed(self.cann.items())
        return next((row for name, row in rows if is_same(name, version)), None)

    def canns_for(self, torch_npu: str) -> list[str]:
        return [name for name, row in self.cann.items() if torch_npu in row.torch_npu]

    def driver_for(self, cann: str) -> str:
        """The driver that ships with this release of CANN. Empty if unknown."""
        return row.driver if (row := self.cann_row(cann)) else ""


def _words(name: str) -> str:
    return f" {' '.join(re.findall(r'[a-z]+|[0-9]+', name.lower()))} "


def table_of(environment: Environment) -> Table:
    own = environment.settings.trainops_compatibility
    return read_table(environment.path(own) if own else None)


def read_table(own: Path | None = None) -> Table:
    """What trainops knows. Each row of the file `own` is added, or replaces one of that name."""
    if own is None:
        return _known()
    rows = validate(Table, read_yaml(own))
    more = {name: getattr(_known(), name) | added for name, added in rows if name != "format"}
    return _known().model_copy(update=more)


@cache
def _known() -> Table:
    return validate(Table, read_yaml(KNOWN))
