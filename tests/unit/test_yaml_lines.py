"""A YAML error names the line of the mistake, in every kind of file that people write."""

import re
import shutil

import pytest

from tests.conftest import ROOT
from tests.unit.test_tfjob_checks import SOUND
from trainops.config.benchmark import load_benchmark
from trainops.config.document import parse_yaml
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.errors import InputError, raise_on_errors
from trainops.runners.kubernetes.tfjob import check_file, read_tfjob

JOB = """\
# A job.
framework: command
entry: [python, train.py]

args:
  lr: 0.1
replicas:
  chief: 1
  # And two more.
  worker: 2
resources: {cpu: 1, worker: {memory: 2Gi}}
python: "3.10"
outputs: [model]
expect:
  auc: ">= 0.9"
retries: 2
"""
HOSTS = """\
all:
  hosts:
    node1:
      ansible_port: 22
      ansible_host: "127.0.0.11"
    node2: {ansible_host: 127.0.0.12}
  vars:
    ansible_user: "li"
"""
VARIABLES = """\
---
trainops_runner: hosts
trainops_job: "easyrec"
trainops_base_images:
  cpu: debian
trainops_node_selector: {pool: train}
trainops_grace: 5s
"""
BENCHMARK = (ROOT / "docs/examples/SSD-Resnet34.yaml").read_text() + '  var: ["a"]\n'
TFJOB = SOUND.replace("[--epochs=3]", '["--epochs=3"]')


def read_inventory(path):
    folder = path.parent.parent if path.parent.name == "group_vars" else path.parent
    if not (folder / "hosts.yml").exists():
        shutil.copy(ROOT / "inventory/local/hosts.yml", folder)
    load_environment(folder)


FILES = {
    "job.yml": (JOB, load_job),
    "hosts.yml": (HOSTS, read_inventory),
    "group_vars/all.yml": (VARIABLES, read_inventory),
    "benchmark.yaml": (BENCHMARK, load_benchmark),
    "tfjob.yaml": (TFJOB, lambda path: raise_on_errors(check_file(read_tfjob(path), "trainops"))),
}
KEY = r"^( *(?:- )?\w+)"
# What to replace in a line, with what, and a word of the message.
MISTAKES = {
    "full-width colon": (KEY + ": ?", r"\1：", "full-width"),
    "full-width colon and a space": (KEY + ": ", r"\1： ", "full-width"),
    "no space": (KEY + r": +(?=[\w\"])", r"\1:", "space after"),
    "tab": (r"^ +(?=[\w-])", "\t", "tab"),
    "open quote": (r'^([^#]*"[^"]*)"', r"\1", "quote"),
    "stray quote": (KEY + r": (?=[\w/])", r"\1: '", "quote"),
    "open bracket": (r"^([^#]*)[\]}]$", r"\1", "bracket"),
    "stray bracket": (KEY + r": (?=\w)", r"\1: [", "bracket"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
@pytest.mark.parametrize("name", FILES)
def test_a_mistake_on_any_line_is_blamed_on_that_line(name, mistake, tmp_path):
    (text, read), (old, new, word) = FILES[name], MISTAKES[mistake]
    lines = text.split("\n")
    wrong, tried = [], 0
    for at, line in enumerate(lines):
        if (changed := re.sub(old, new, line)) == line:
            continue
        tried += 1
        path = tmp_path / str(at) / name
        path.parent.mkdir(parents=True)
        path.write_text("\n".join([*lines[:at], changed, *lines[at + 1 :]]))
        with pytest.raises(InputError) as caught:
            read(path)
        here = [str(f) for f in caught.value.findings if f.where.endswith(f"{name}:{at + 1}")]
        if word not in "".join(here):
            wrong.append((at + 1, changed, str(caught.value)))
    assert tried
    assert not wrong


@pytest.mark.parametrize(
    ("text", "line", "said"),
    [
        ("a: 1\n  b: 2\n", 2, "indentation"),
        ("a:\n  - x\n   b: 2\n", 3, "indentation"),
        ("a:\n    b: 1\n  c: 2\n", 3, "indentation"),
        ("a: 1\nb 2\n\nc: 3\n", 2, 'no ": "'),
        ("My job\n# note\na: 1\n", 1, 'no ": "'),
        ("a: 1\nauc: >= 0.9\nb: 2\n", 2, "quote values"),
        ("a: 1\nb: x: y\nc: 2\n", 2, "quote values"),
        ("a: 你好，世界\nb: x: y\n", 2, "quote values"),
        ('a: "two\n  lines"\nb: x: y\n', 3, "quote values"),
        ("a: [1,\n  2,\n", 1, "closing ]"),
        ("a: [x, y】\nb: 1\nc: 2\n", 1, "U+3011"),
        ('a: "x”\nb: 1\n', 1, "U+201D"),
        ('{\n  "a": "x"\n  "b": 2\n}\n', 2, "comma"),
        ('{\n  "a": 1\n  "b": 2\n}\n', 2, "comma"),
        ("```yaml\na: 1\n```\n", 1, "```"),
        ('a: 1\nb: "D:\\data"\n', 2, "backslash"),
        ("a:\n\u3000b: 1\n  c: 2\n", 2, "U+3000"),
        ("a:\n  b: 1\n\xa0\xa0c: 'x'\n  d: 2\n", 3, "U+00A0"),
        ("a: |\n  \u3000text\nb: x: y\n", 3, "quote values"),
        ("a: 1\nb: \x07\n", 2, "Remove that character"),
    ],
)
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_other_mistakes(text, line, said, line_end):
    with pytest.raises(InputError) as caught:
        parse_yaml(text.replace("\n", line_end), "file")
    [finding] = caught.value.findings
    assert finding.where == f"file:{line}"
    assert said in finding.problem + finding.remedy


def test_a_text_with_a_colon_may_stand_below_its_key(tmp_path):
    (tmp_path / "job.yml").write_text(JOB + "base_image:\n  python:3.11\n")
    assert load_job(tmp_path).spec.base_image == "python:3.11"
