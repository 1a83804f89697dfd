"""The two sides of a comparison. An empty field is one that is not known."""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["gpu", "npu"]


@dataclass(frozen=True)
class Machine:
    """A host with cards, as it will be when the job runs."""

    accelerator: Kind
    name: str = ""
    architecture: str = ""
    """x86_64 or aarch64."""
    card: str = ""
    capability: str = ""
    """Of an NVIDIA card, such as 8.0."""
    driver: str = ""
    cann: str = ""
    kernel_modules: str = ""
    """Of NVIDIA's driver: open or proprietary."""


@dataclass(frozen=True)
class Stack:
    """A job's software, on one architecture."""

    python: str = ""
    torch: str = ""
    """With no label such as +cu128."""
    cuda: str = ""
    """What torch was built for. Empty for a CPU build."""
    torch_npu: str = ""
    is_from_pypi: bool = True

    @property
    def requirements(self) -> list[str]:
        label = "" if self.is_from_pypi else f"+cu{self.cuda.replace('.', '')}"
        with_npu = [f"torch-npu=={self.torch_npu}"] if self.torch_npu else []
        return [f"torch=={self.torch}{label}", *with_npu]

    def __str__(self) -> str:
        build = f" for CUDA {self.cuda}" if self.cuda else ""
        adapter = f" with torch_npu {self.torch_npu}" if self.torch_npu else ""
        return f"torch {self.torch}{build}{adapter} on Python {self.python}"
