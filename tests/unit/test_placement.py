import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from trainops.ascend.host import Card, NpuHost
from trainops.plan import Plan, Replica
from trainops.runners.ssh.commands import Mount
from trainops.runners.ssh.placement import Assignment, Placement, on_cards, spread


def host(number, chip="910", ids=range(8)):
    cards = {
        card: Card(card, n, chip, "OK", address=f"10.1.{card % 4}.{number}{card}", cpus=(9 - card,))
        for n, card in enumerate(ids)
    }
    return NpuHost(f"h{number}", f"10.0.0.{number}", chip, cards)


def seat(needs, *hosts, most=9, **taken):
    surveys = {each.name: each for each in hosts}
    return on_cards(needs, surveys, {name: taken.get(name, ()) for name in surveys}, most)


def workers(count, each=1):
    return {("worker", index): each for index in range(count)}


def replicas(placement, in_container=False):
    plan = Plan([Replica(seat.role, seat.index, []) for seat in placement.assignments])
    return placement.applied_to(plan, "table.json", in_container).replicas


@given(
    st.sampled_from([1, 2, 4, 8, 16]),
    st.sampled_from(["910", "910b"]),
    st.lists(st.sets(st.integers(0, 7), max_size=4), min_size=3, max_size=3),
)
def test_ranks_agree_with_the_table_and_never_sit_on_a_taken_card(count, chip, taken):
    taken = {f"h{n}": cards for n, cards in enumerate([*taken, set(), set()], 1)}

    placement = seat(workers(count), *(host(n, chip) for n in range(1, 6)), **taken)

    table = placement.rank_table()["server_list"]
    listed = [(s["server_id"], d["rank_id"], d["device_id"]) for s in table for d in s["device"]]
    assert listed == [
        (placement.surveys[seat.host].address, replica.env["RANK_ID"], replica.env["DEVICE_ID"])
        for seat, replica in zip(placement.assignments, replicas(placement), strict=True)
    ]
    assert len({(seat.host, seat.cards) for seat in placement.assignments}) == count
    assert not [seat for seat in placement.assignments if taken[seat.host] & set(seat.cards)]
    assert len({len(server["device"]) for server in table}) == 1


def test_a_job_stays_on_one_host_and_in_one_ring_if_it_can():
    placement = seat(workers(4), host(1), host(2), h1={1, 5}, h2={0})

    assert (placement.hosts, placement.cards_on("h2")) == (["h2"], [4, 5, 6, 7])


@pytest.mark.parametrize(
    ("needs", "hosts", "most"),
    [
        (workers(16), [host(1), host(2, "910b")], 2),
        (workers(16), [host(1), host(2)], 1),
        (workers(3), [host(1)], 1),
        (workers(8) | {("evaluator", 0): 1}, [host(1)], 1),
    ],
)
def test_there_is_no_room(needs, hosts, most):
    assert seat(needs, *hosts, most=most) is None


def test_an_evaluator_gets_a_card_and_no_rank():
    placement = seat(workers(2) | {("ps", 0): 0, ("evaluator", 0): 1}, host(1))

    *ranks, server, evaluator = (replica.env for replica in replicas(placement))

    assert [env["RANK_SIZE"] for env in ranks] == ["2", "2"]
    assert server == {}
    assert evaluator.keys() == {"DEVICE_ID", "ASCEND_DEVICE_ID"}
    assert len(set(placement.cards_on("h1"))) == 3


def test_the_logical_id_counts_the_cards_that_the_process_can_see():
    assignments = [Assignment("worker", 0, "h1", (6,)), Assignment("worker", 1, "h1", (5,))]
    placement = Placement(assignments, {"h1": host(1, ids=[1, 4, 5, 6])})

    assert [r.env["ASCEND_DEVICE_ID"] for r in replicas(placement)] == ["3", "2"]
    assert [r.env["ASCEND_DEVICE_ID"] for r in replicas(placement, True)] == ["1", "0"]
    assert [r.cpus for r in replicas(placement)] == [[3], [4]]


def test_a_replica_with_several_cards_has_a_rank_for_each():
    second = replicas(seat(workers(2, each=4), host(1)))[1].env

    assert (second["RANK_ID"], second["RANK_SIZE"]) == ("4", "8")
    assert second["ASCEND_RT_VISIBLE_DEVICES"] == "4,5,6,7"


def test_replicas_without_cards_are_spread_evenly():
    assert [seat.host for seat in spread(list(workers(5)), "ab").assignments] == list("aaabb")
    assert spread(list(workers(2)), "abc").hosts == ["a", "b"]


def test_a_folders_name_cannot_add_options_to_its_mount():
    option = Mount('/a,dst=/etc:"b"').as_option().removeprefix("--mount=")

    assert next(csv.reader([option])) == [
        *("type=bind", 'src=/a,dst=/etc:"b"', 'dst=/a,dst=/etc:"b"', "readonly")
    ]
