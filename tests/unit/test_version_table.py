"""The table of versions that go together, and the rules and choices that follow from it."""

import pytest

from trainops.checks.versions import stack_of
from trainops.compatibility import rules
from trainops.compatibility.choice import advice, choose
from trainops.compatibility.stack import Machine, Stack
from trainops.compatibility.table import read_table
from trainops.errors import InputError

TABLE = read_table()


def gpu(card="", driver="", architecture="x86_64", **more):
    return Machine("gpu", "g1", architecture, card, driver=driver, **more)


def judged(machine, stack=None, table=TABLE):
    found = [*rules.of_machine(table, machine)]
    found += rules.of_stack(table, stack, machine) if stack else ()
    return [f"{each.severity}: {each.problem}" for each in found]


@pytest.mark.parametrize(
    ("card", "capability"),
    [
        ("Tesla V100-SXM2-32GB", "7.0"),
        ("NVIDIA A100 80GB PCIe", "8.0"),
        ("NVIDIA A10", "8.6"),
        ("rtx4090", "8.9"),
        ("NVIDIA GeForce RTX 2080 SUPER", "7.5"),
        ("NVIDIA H200", "9.0"),
        ("NVIDIA RTX A1000", ""),
        ("NVIDIA T400", ""),
    ],
)
def test_a_card_is_known_by_whole_words_of_its_name(card, capability):
    assert TABLE.capability_of(card) == capability


@pytest.mark.parametrize(
    ("machine", "stack", "expected"),
    [
        (gpu("H100", "580.65.06"), ("2.14.1", "13.0"), None),
        (gpu("L40S", "525.60.13"), ("2.9.0", "12.8"), None),
        (gpu(capability="12.1"), ("2.10.0", "12.8"), "warning: compute capability 12.1 is not in"),
        (
            gpu("H100", "570.1"),
            ("2.14.1", "13.0"),
            "error: torch 2.14.1 for CUDA 13.0 needs driver",
        ),
        (gpu("V100", "580.1"), ("2.11.0", "12.8"), "error: torch 2.11.0 for CUDA 12.8 has kernels"),
        (gpu("B200", "580.1"), ("2.6.0", "12.4"), "error: torch 2.6.0 for CUDA 12.4 has kernels"),
        (
            gpu("T4", "580.1", "aarch64"),
            ("2.12.0", "13.0"),
            "error: torch 2.12.0 for CUDA 13.0 has",
        ),
        (gpu("H100", "580.1"), ("2.9.0", ""), "error: torch 2.9.0 is a CPU build"),
        (
            gpu("H100", "580.1"),
            ("3.0.0", "13.0"),
            "warning: torch 3.0.0 for CUDA 13.0 on x86_64 is",
        ),
        (gpu("V100", "590.48"), None, "error: V100 needs driver 580 or earlier"),
        (gpu("B200", "550.1"), None, "error: B200 needs driver 570 or later"),
        (
            gpu("P40", kernel_modules="open"),
            None,
            "error: P40 needs the proprietary kernel modules",
        ),
    ],
)
def test_nvidia_versions_are_compared(machine, stack, expected):
    found = judged(machine, stack and Stack("3.11", *stack))
    assert [line[: len(expected or "")] for line in found] == ([expected] if expected else [])


@pytest.mark.parametrize(
    ("cann", "torch", "adapter", "python", "expected"),
    [
        ("8.3.rc1", "2.7.1", "2.7.1", "3.11", None),
        ("8.5.0", "2.7.1", "2.7.1", "3.11", "warning: torch_npu 2.7.1 is made for CANN 8.3.RC1"),
        ("8.3.RC1", "2.8.0", "2.7.1", "3.11", "error: torch_npu 2.7.1 is for torch 2.7.1, not 2.8"),
        ("8.2.RC1", "2.6.0", "2.6.0", "3.12", "warning: torch_npu 2.6.0 is for Python 3.9 to 3.11"),
        ("10.0.0", "2.7.1", "2.7.1", "3.11", "warning: CANN 10.0.0 is not in"),
        ("8.5.0", "2.20.0", "2.20.0", "3.11", "warning: torch_npu 2.20.0 is not in"),
        ("8.5.0", "2.7.1", "", "3.11", "error: torch 2.7.1 cannot use the cards without"),
    ],
)
def test_ascend_versions_are_compared(cann, torch, adapter, python, expected):
    found = judged(Machine("npu", cann=cann), Stack(python, torch, torch_npu=adapter))
    assert [line[: len(expected or "")] for line in found] == ([expected] if expected else [])


def test_the_choice_fits_every_machine_and_with_no_facts_the_most():
    assert choose(TABLE, [gpu()], "3.11").cuda == "12.8"
    assert choose(TABLE, [gpu("H100", "580.1")], "3.11").cuda.startswith("13.")
    mixed = [gpu("H100", "580.1"), gpu("P40", "580.1")]
    assert choose(TABLE, mixed, "3.11").requirements == ["torch==2.7.1"]
    assert choose(TABLE, [gpu("P40", "470.1")], "3.11").requirements == ["torch==2.7.1+cu118"]
    assert choose(TABLE, [gpu("P40", "580.1"), gpu("B200", "580.1")], "3.11") is None
    ascend = choose(TABLE, [Machine("npu", cann="8.2.rc1")], "3.11")
    assert ascend.requirements == ["torch==2.6.0", "torch-npu==2.6.0"]


def test_advice_changes_the_python_or_the_driver_only_when_no_torch_would_do():
    assert advice(TABLE, [Machine("npu", cann="8.2.RC1")], "3.13").endswith("on Python 3.11.")
    said = advice(TABLE, [gpu("V100", "590.48")], "3.11")
    assert "driver 525 to 580 with proprietary kernel modules, and torch==2.10.0" in said
    assert "CANN 9.1.0" in advice(TABLE, [Machine("npu", cann="6.0.1")], "3.11")


def test_every_known_card_and_cann_has_a_combination():
    for row in TABLE.gpus.values():
        assert all(advice(TABLE, [gpu(card)], "3.11") for card in row.cards)
    for cann, row in TABLE.cann.items():
        assert choose(TABLE, [Machine("npu", cann=cann)], "3.10").torch_npu in row.torch_npu


@pytest.mark.parametrize(
    ("versions", "architecture", "cuda"),
    [
        ({"torch": "2.9.0+cu126"}, "x86_64", "12.6"),
        ({"torch": "2.9.0", "nvidia-cuda-runtime-cu12": "12.8.90"}, "x86_64", "12.8"),
        ({"torch": "2.14.1", "nvidia-cuda-runtime": "13.0.96"}, "aarch64", "13.0"),
        ({"torch": "2.9.0+cpu", "nvidia-cuda-runtime-cu12": "12.8.90"}, "x86_64", ""),
        ({"torch": "2.9.0"}, "aarch64", ""),
        ({"torch": "2.9.0", "libtorch": "2.9.0"}, "x86_64", ""),
        ({"torch": "2.9.0"}, "x86_64", None),
        ({"torch": "2.5.0a0+nv24.8"}, "aarch64", None),
        ({"numpy": "2.0.0"}, "x86_64", None),
    ],
)
def test_a_locks_cuda_is_told_by_its_label_or_libraries_and_never_guessed(
    versions, architecture, cuda
):
    stack = stack_of(TABLE, versions | {"python": "3.11.9"}, architecture)
    assert (stack and stack.cuda) == cuda


def test_a_site_adds_and_replaces_rows(tmp_path):
    file = tmp_path / "own.yml"
    file.write_text(
        "cuda_drivers: {13: 535}\ngpus:\n  13.0: {cards: [R100]}\n"
        "torch:\n  2.20.0: {python: 3.10-3.16, x86_64: {cuda: {13.10: 9.0-13.0}}}\n"
    )
    own, stack = read_table(file), Stack("3.10", "2.20.0", "13.10")
    assert judged(gpu("NVIDIA R100", "535.1"), stack, own) == []
    assert own.capability_of("V100") == "7.0"
    assert read_table().cuda_drivers[13] == 580


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("format: 2", "own.yml:1: format is 2"),
        ("gpu: {}", 'Did you mean "gpus"'),
        ("torch:\n  2.9.0: {python: 3.13-3.10}", "own.yml:2: .* is not a range"),
        ("torch:\n  latest: {python: 3.10}", "own.yml:2: .* is not a version"),
        ("cann:\n  9.2.0: {torchnpu: [2.14.0]}", 'Did you mean "torch_npu"'),
    ],
)
def test_a_mistake_in_a_sites_file_is_named(tmp_path, text, expected):
    (tmp_path / "own.yml").write_text(text)
    with pytest.raises(InputError, match=expected):
        read_table(tmp_path / "own.yml")
