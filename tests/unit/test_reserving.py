"""Reserving a download's blocks changes nothing that a reader of the file can see."""

import os
from types import SimpleNamespace

from trainops_store.reserving import reserve


def test_the_size_and_content_stay(tmp_path):
    path = tmp_path / "partial"
    path.write_bytes(b"kept")
    with path.open("r+b") as file:
        reserve(file.fileno(), 1 << 20)
        assert path.read_bytes() == b"kept"


def test_a_file_that_would_not_fit_takes_no_room(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "fstatvfs", lambda _: SimpleNamespace(f_bavail=10, f_frsize=4096))
    with (tmp_path / "partial").open("wb") as file:
        reserve(file.fileno(), 1 << 20)
        assert os.fstat(file.fileno()).st_blocks == 0
