from pathlib import Path

from tests.mnist import watch_stop_and_resume


def test_mnist_trains_from_s3_is_seen_live_and_goes_on_after_a_stop(cluster):
    run = watch_stop_and_resume(cluster, "lab")

    stored = cluster.folder / "model.keras"
    cluster("artifact.pull", f"{run['output_uri']}model.keras", stored, "--env", "lab")
    assert stored.read_bytes() == Path(run["output_dir"], "model.keras").read_bytes()
