from tests.drill.faults import KINDS, schedule
from tests.drill.rounds import drill


def test_every_promise_holds_under_one_short_fault_of_each_kind(cluster):
    assert drill(cluster, schedule(seed=8, count=len(KINDS), longest=3)) == []
