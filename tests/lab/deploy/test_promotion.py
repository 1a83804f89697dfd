"""Promotion in a cluster: on shared storage, in the store, and with nobody watching."""

from tests import promotion_day
from tests.lab.runs import NAS

ENV = ("--env", "lab")


def test_a_team_trains_gates_promotes_and_rolls_back(cluster):
    pulled = cluster.folder / "pulled"

    def read_current(job):
        cluster("artifact.pull", f"s3://runs/lab/current/{job}", pulled, *ENV)
        return (NAS / "current" / job).read_text(), pulled.read_text()

    def damage(run):
        (NAS / "runs" / run / "output/model").write_text("0.1")

    promotion_day.play(cluster, ENV, read_current, damage)
