from tests.conftest import wait_for
from tests.lab.runs import NAS, detach, pod_of, wait_for_log


def test_easyrec_goes_on_from_a_checkpoint_when_ps_worker_and_chief_are_lost(cluster):
    steps = (
        "--set",
        "args.train_config.num_steps=900",
        "--set",
        "args.train_config.save_checkpoints_steps=100",
    )
    run = detach(cluster, *steps, "--set", "retries=4", "--set", "replicas.evaluator=0")
    output = NAS / "runs" / run / "output"

    def newest_checkpoint():
        return max(
            (int(p.stem.rpartition("-")[2]) for p in output.glob("model.ckpt-*.index")), default=0
        )

    reached = 0
    for attempt, role in enumerate(("ps", "worker", "chief"), start=1):
        wait_for_log(run, "supervisor", f"attempt {attempt}:")
        reached = max(reached, newest_checkpoint())
        # The chief goes at the very end: its last checkpoint is there, and no export.
        wanted = 900 if role == "chief" else reached + 1
        wait_for(lambda wanted=wanted: newest_checkpoint() >= wanted, seconds=400)
        cluster.kubectl("delete", "-ntrainops", pod_of(cluster, run, role), "--wait=false")

    cluster("logs", run, "--env", "lab", "--follow", "--role", "supervisor")
    ended = cluster.json("status", run, "--env", "lab")
    assert ended["state"] == "succeeded"
    assert (output / ended["models"][0]).exists()
    chief = (NAS / "runs" / run / "logs/chief-0.log").read_text()
    assert chief.count("Saving checkpoints for 0 ") == 1
