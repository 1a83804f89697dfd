"""Every benchmark runs to its end, at a tiny size. What it measures is not judged."""

import re

import pytest

from benchmarks import NAMES, NEED_ROOT
from tests.conftest import ROOT
from tests.lab import states
from tests.lab.lab import Lab

FIGURE = re.compile(r"(?m)^.+: -?[\d,.]+ against [\d,.]+ \S+, -?[\d.]+x \(target: .+\)$")
STARTS_FROM = {
    "cluster": states.CLUSTER,
    "cold": states.CLUSTER,
    "launcher": states.NPU,
    "recovery": states.NPU,
    "pytorch": states.NPU,
}


def figures(lab, name):
    return FIGURE.findall(lab.shell(f"make --silent bench ONLY={name}", BENCH_TINY=1))


def test_make_bench_leaves_no_benchmark_out():
    folder = ROOT / "benchmarks"
    modules = {path.stem: path for path in folder.glob("*.py")}
    modules |= {path.parent.name: path for path in folder.glob("*/__init__.py")}
    found = [name for name, path in modules.items() if "\ndef measure(" in path.read_text()]

    assert sorted(found) == sorted(NAMES + NEED_ROOT)


@pytest.mark.parametrize("name", NAMES)
def test_a_benchmark_on_this_machine_gives_its_figures(tmp_path, name):
    assert figures(Lab(tmp_path), name)


@pytest.mark.parametrize("name", NEED_ROOT)
def test_a_benchmark_on_the_lab_gives_its_figures(lab, name):
    if name in STARTS_FROM:
        states.reach(lab, STARTS_FROM[name])
    else:  # The usual home is inside the lab, which `bootstrap` removes.
        lab.env["TRAINOPS_HOME"] = str(lab.home)

    assert figures(lab, name)
