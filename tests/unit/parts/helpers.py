"""Making, harming and reading the folders of these tests."""

import json
import random
import subprocess
from pathlib import Path

import pytest

from trainops_parts.index import INDEX_NAME
from trainops_parts.join import PartsError

DATA = random.Random(1).randbytes(3500)


def contents(folder):
    """Every name below it, hidden ones too, with a file's bytes."""
    return {
        str(path.relative_to(folder)): path.read_bytes() if path.is_file() else None
        for path in folder.rglob("*")
    }


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def cat(folder):
    return subprocess.check_output("cat part*", shell=True, cwd=folder)


def edit_index(folder, change):
    document = json.loads((folder / INDEX_NAME).read_text())
    change(document)
    (folder / INDEX_NAME).write_text(json.dumps(document))


def swap(one, other):
    first, second = one.read_bytes(), other.read_bytes()
    one.write_bytes(second)
    other.write_bytes(first)


def flip(path, offset=0):
    data = bytearray(path.read_bytes())
    data[offset % len(data)] ^= 1
    path.write_bytes(data)


def refusal(action, *arguments, **options):
    """The message of an action that fails and changes nothing."""
    before = contents(Path.cwd())
    with pytest.raises(PartsError) as caught:
        action(*arguments, **options)
    assert contents(Path.cwd()) == before
    assert caught.value.where
    assert caught.value.remedy
    return str(caught.value)
