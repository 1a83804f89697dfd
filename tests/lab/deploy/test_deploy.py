"""Images, logs and hosts under `deploy`, with jobs that start in a second."""

import json
import tarfile
from pathlib import Path
from uuid import uuid4

from tests.conftest import wait_for
from tests.integration.jobs import script_job
from tests.lab.lab import Lab
from tests.lab.runs import (
    active_pods,
    deploy,
    detach,
    stages,
    wait_for_file,
    wait_for_log,
)
from trainops.lab import layout, services


def test_the_runbooks_deploy_trains_the_environments_own_job(cluster):
    env = cluster.variant(trainops_job=str(script_job(cluster, "save()", "first")))
    cluster.follow("operate/runbook.md", "deploy", ENV=env)
    run = cluster.json("status", "last", "--env", env)
    assert (run["job"], Path(run["output_dir"], "model").read_text()) == ("first", "weights")


def test_no_layer_of_the_image_holds_a_secret_or_a_wheel(cluster):
    job = script_job(cluster, "save()")
    (job / "odps_config.ini").write_text(f"access_key={cluster.secrets()[2]}\n")
    (job / ".dockerignore").write_text("notes.txt\n")
    (job / "notes.txt").write_text(cluster.secrets()[0])
    image = cluster.shell(f"make -s build push ENV=lab JOB={job} 2>/dev/null").split()[-2]
    services.docker("save", "--output", cluster.folder / "image.tar", image)
    content = (cluster.folder / "image.tar").read_bytes()
    assert [secret for secret in cluster.secrets() if secret.encode() in content] == []
    with tarfile.open(cluster.folder / "image.tar") as tar:
        layers = [tar.extractfile(member) for member in tar if member.name.endswith("layer.tar")]
        names = []
        for layer in layers:
            with tarfile.open(fileobj=layer) as files:
                names += files.getnames()
    assert "data/train.py" in names
    assert [n for n in names if n.endswith(".whl") and "ensurepip" not in n] == []


def test_a_pushed_image_needs_no_docker_and_arguments_never_rebuild_it(cluster):
    text = 'it\'s "$(REPLICA_INDEX)" $(id) {{ 7*7 }}\n中文'
    script = "save(text=json.dumps([sys.argv[1], open(os.environ['TRAINOPS_INPUT_ROWS']).read()]))"
    job = script_job(
        cluster,
        script,
        "我的 'job' $(x)",
        inputs={"rows": "a b.csv"},
        args=["${x}"],
        params={"x": "1"},
    )
    (job / "a b.csv").write_text("1,2")
    pushed = cluster.json("push", "--env", "lab", "--job", job)
    assert len(pushed["pushed"]) == 1

    nowhere = ("--set", "trainops_docker_host=unix:///nowhere")
    again = cluster.json("push", "--env", "lab", "--job", job, "--param", "x=2", *nowhere)
    assert again == {"image": pushed["image"], "built": [], "pushed": []}
    (job / "train.py").write_text("edited since")
    digest = pushed["image"].partition("@")[2]
    run = deploy(cluster, job, "--image", digest, "--name", text, "--param", f"x={text}", *nowhere)
    assert (run["name"], run["image"]) == (text, pushed["image"])
    assert json.loads(Path(run["output_dir"], "model").read_text()) == [text, "1,2"]


def test_a_host_can_build_and_a_broken_dockerfile_is_an_error(cluster):
    job = script_job(cluster, f"save(text='{uuid4()}')")
    on_node2 = ("--env", "lab", "--job", job, "--set", "trainops_builder=node2")
    tag = cluster.json("push", *on_node2)["pushed"][0]
    assert tag in cluster.on("node2", "docker images")
    (job / "Dockerfile").write_text(
        f"FROM {layout.REGISTRY}/lab/debian:12\nRUN echo no luck; exit 7\n"
    )
    said = cluster("build", *on_node2, "--set", "dockerfile=Dockerfile", status=1).stderr
    assert "exit code: 7" in said
    assert "\n    no luck\n" in said


def test_a_fast_log_is_complete_for_a_colleague_after_the_pods_are_gone(cluster, tmp_path_factory):
    script = "sys.stdout.write(''.join(f'{n:099}\\n' for n in range(500_000))); save()"
    run = detach(cluster, "--job", script_job(cluster, script))
    wait_for_log(run, "supervisor", "succeeded")
    wait_for(lambda: not active_pods(cluster))
    assert run in cluster.json("prune", "--env", "lab", "--older-than", "0")["pruned"]
    assert cluster.kubectl("get", "pods,jobs,services", "-ntrainops", "-oname") == ""

    colleague = Lab(tmp_path_factory.mktemp("colleague"))
    lines = colleague("logs", run, "--env", "lab", "--role", "chief").stdout.splitlines()
    assert lines == [f"chief-0 | {n:099}" for n in range(500_000)]
    assert Path(colleague.json("fetch", run, "--env", "lab")["output_dir"], "model").exists()


def test_a_followed_run_rides_out_a_restart_of_its_node_and_the_api_server(cluster):
    script = """
        if (out / (me + ".checkpoint")).exists():
            save("model" if me == "chief-0" else "other", "went on")
        else:
            save(me + ".checkpoint"); time.sleep(900)
        """
    job = script_job(cluster, script, replicas={"chief": 1, "worker": 1}, retries=2)
    on_node1 = "trainops_node_selector={kubernetes.io/hostname: node1}"
    name = f"restart-{uuid4().hex[:6]}"
    follower = cluster.start(
        "deploy", "--env", "lab", "--job", job, "--set", on_node1, "--name", name, "--json"
    )
    wait_for_file(name, "chief-0.checkpoint"), wait_for_file(name, "worker-0.checkpoint")
    services.docker("restart", "node1")
    stdout, stderr = follower.communicate()
    assert follower.returncode == 0, stderr
    assert "The run goes on" in stderr
    assert Path(json.loads(stdout)["output_dir"], "model").read_text() == "went on"


def test_drifted_hosts_are_left_alone_without_yes(cluster):
    job = script_job(cluster, "save()")
    deploy(cluster, job)
    assert stages(deploy(cluster, job))["hosts"] == "skipped"
    cluster.damage("node3", "systemctl stop kubelet", undo="systemctl start kubelet")
    asking = ("--set", "trainops_ask=true")
    said = cluster("deploy", "--env", "lab", "--job", job, *asking, status=2).stderr
    assert "kubelet is running, and starts at boot: node3" in said
    assert cluster.on("node3", "systemctl is-active kubelet || true") == "inactive"
    assert stages(deploy(cluster, job, *asking, "--yes"))["hosts"] == "ran"
    assert cluster.on("node3", "systemctl is-active kubelet") == "active"
