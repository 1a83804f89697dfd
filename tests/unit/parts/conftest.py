import pytest

from tests.unit.parts.helpers import DATA, write
from trainops_parts.split import split


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write(tmp_path, {"model.bin": DATA})


@pytest.fixture
def parts(here):
    split("model.bin", 1000, "parts")
    return here / "parts"
