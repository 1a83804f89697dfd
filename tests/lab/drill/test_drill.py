from tests.drill.faults import schedule
from tests.drill.rounds import drill
from tests.drill.sites import Kubernetes, Ssh
from tests.lab import states


def short_drill(site):
    return drill(site, schedule(site.kinds, seed=8, count=len(site.kinds), longest=3))


def test_every_promise_holds_under_one_short_fault_of_each_kind(cluster):
    assert short_drill(Kubernetes(cluster)) == []


def test_every_promise_holds_over_ssh_too(lab):
    assert short_drill(Ssh(states.reach(lab, states.NPU))) == []
