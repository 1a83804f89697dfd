import os

import pytest

from trainops_supervisor import claims


def test_a_card_is_one_runs_until_its_last_holder_has_gone(tmp_path, monkeypatch):
    monkeypatch.setattr(claims, "_open", lambda n: os.open(tmp_path / n, os.O_RDWR | os.O_CREAT))
    deploy = claims.take([0, 1], "first")
    supervisor = claims.take([0, 1], "first", is_reserved=True)
    list(map(os.close, deploy))

    with pytest.raises(claims.Taken, match="card 1 is held by run first"):
        claims.take([2, 1], "second", is_reserved=True)
    assert claims.holders(range(4)) == {0: "first", 1: "first"}

    list(map(os.close, supervisor))
    assert claims.holders(range(4)) == {}
