"""`hf://` inputs, from a hub on loopback. The jobs read them with the real huggingface_hub."""

import json
import shutil
import sys
from pathlib import Path
from uuid import uuid4

import pytest

from tests.hub import serving
from tests.integration.jobs import script_job
from trainops import paths
from trainops.config.bundle import Bundle
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.errors import InputError
from trainops.provision import hub_inputs

MODEL = {"config.json": "{}", "model.safetensors": "first", "1_Pooling/config.json": "[]"}
OTHER_FORMATS = dict.fromkeys(["pytorch_model.bin", "tf_model.h5", "onnx/model.onnx"], "unused")
READ = """
    assert not (out.parents[3] / "fail").exists()
    save(text=Path(os.environ["TRAINOPS_INPUT_BASE"], "model.safetensors").read_text())
"""
HOLD = 'wait("go")'
BY_NAME = "import huggingface_hub as h, sys; print(open(h.hf_hub_download(*sys.argv[1:])).read())"


@pytest.fixture
def hub(cli):
    with serving() as hub:
        cli.env = {name: value for name, value in cli.env.items() if not name.startswith("HF_")}
        cli.env |= hub.env | {"HF_HOME": str(cli.folder / "hf")}
        hub.name = f"team/m-{uuid4().hex[:8]}"  # The input cache is shared with other tests.
        hub.first = hub.push(hub.name, MODEL | OTHER_FORMATS)
        before = set(paths.cache().glob("revisions/*"))
        yield hub
    for note in set(paths.cache().glob("revisions/*")) - before:
        if json.loads(note.read_text())["commit"] in hub.files:
            note.unlink()


def job_of(cli, hub, script=READ, suffix="", **keys):
    return script_job(cli, script, inputs={"base": f"hf://{hub.name}{suffix}"}, **keys)


def model_of(run):
    return Path(run["output_dir"], "model").read_text()


def move_on(hub):
    return hub.push(hub.name, MODEL | {"model.safetensors": "second"})


@pytest.mark.parametrize("settings", ["", "trainops_work_dir='{}/work dir'"], ids=["local", "ssh"])
def test_a_job_finds_the_files_by_folder_and_by_name_with_no_hub(cli, hub, settings):
    hosts = f"server ansible_connection=local\n[all:vars]\n{settings.format(cli.folder)}\n"
    env = "--env", cli.write("site", {"hosts": hosts})
    hub.push(hub.name, {"model.safetensors": "tagged"}, "v1")
    script = f"""
        os.environ["HF_ENDPOINT"] += "/nothing"
        words = [{sys.executable!r}, "-I", "-c", {BY_NAME!r}, {hub.name!r}, "model.safetensors"]
        by_name = subprocess.check_output(words, text=True).strip()
        top = Path(sys.argv[1])
        save(text=[by_name, *sorted(str(p.relative_to(top)) for p in top.rglob("*.*"))])
    """
    job = job_of(cli, hub, script, args=["${inputs.base}"])

    run = cli.json("deploy", "--job", job, *env)

    assert model_of(run) == str(["first", *sorted(MODEL)])
    assert run["revisions"] == {"base": hub.first}
    manifest = json.loads(Path(run["output_dir"]).with_name("manifest.json").read_text())
    assert manifest["lineage"]["revisions"] == {"base": hub.first}
    assert "base (cached)" in cli("deploy", "--job", job, *env).stderr
    assert sorted(hub.downloads) == sorted(MODEL)
    # A script that names no revision gets the one in job.yml.
    tagged = cli.json("deploy", "--job", job, "--set", f"inputs.base=hf://{hub.name}@v1", *env)
    assert model_of(tagged) == str(["tagged", "model.safetensors"])


def test_a_resumed_run_keeps_its_commit_and_a_new_one_follows_the_branch(cli, hub):
    job = job_of(cli, hub)
    cli.home.mkdir()
    (cli.home / "fail").touch()
    failed = cli.json("deploy", "--job", job, status=1)
    (cli.home / "fail").unlink()
    second = move_on(hub)

    assert cli.json("deploy", "--job", job)["revisions"] == {"base": second}
    hub.is_down = True
    assert model_of(cli.json("resume", failed["id"])) == "first"
    offline = cli.json("deploy", "--job", job)
    assert model_of(offline) == "second"
    assert f"its last known commit is used: {second}" in offline["warnings"][0]


def test_a_new_commit_is_another_run(cli, hub):
    deploy = "deploy", "--job", job_of(cli, hub, HOLD), "--detach"
    first, same = cli.json(*deploy), cli.json(*deploy)
    move_on(hub)
    assert first["id"] == same["id"] != cli.json(*deploy)["id"]


def test_the_lock_pins_the_commit_until_it_is_upgraded(cli, hub):
    job = job_of(cli, hub)
    assert f"now pins hf://{hub.name} at {hub.first}" in cli("lock", "--job", job).stdout
    second = move_on(hub)
    assert not cli.json("lock", "--job", job)["changed"]
    assert model_of(cli.json("deploy", "--job", job)) == "first"
    assert second in cli("lock", "--job", job, "--upgrade").stdout


def test_check_names_what_cannot_be_had(cli, hub):
    hub.push("team/gated", MODEL)
    hub.push("team/private", MODEL)
    hub.tokens = {"team/gated": ("s3cr3t-t0ken", True), "team/private": ("s3cr3t-t0ken", False)}
    job = job_of(cli, hub)

    def check(address, *more, status=2):
        sets = "--set", f"inputs.base=hf://{address}"
        return cli("check", "--job", job, *sets, *more, status=status).stderr

    assert "hf://team/private does not exist, or is private" in check("team/private")
    assert "hf://team/gated is gated" in check("team/gated")
    assert "has no revision v9" in check(f"{hub.name}@v9")
    assert "has no file that matches" in check(f"{hub.name}?files=*.gguf")
    secrets = json.dumps({"all": {"vars": {"trainops_secrets": {"HF_TOKEN": "s3cr3t-t0ken"}}}})
    check("team/gated", "--env", cli.write("site", {"hosts.yml": secrets}), status=0)
    cli.env["HF_TOKEN"] = "s3cr3t-t0ken"
    check("team/private", status=0)
    hub.is_down = True
    assert "the hub gave no answer (status 503)" in check(hub.name)
    check(hub.name, "--offline", status=0)
    assert hub.downloads == []


def test_a_damaged_download_is_not_kept(cli, hub):
    job, hub.corrupts = job_of(cli, hub), True
    assert "does not match the hub's checksum" in cli("deploy", "--job", job, status=1).stderr
    hub.corrupts = False
    assert model_of(cli.json("deploy", "--job", job)) == "first"


def test_a_data_set_is_a_folder_of_the_files_that_are_asked_for(cli, hub):
    hub.push(f"datasets/{hub.name}", {"sst2/train.csv": "a,b", "mnli/train.csv": "c,d"})
    script = 'save(text=Path(os.environ["TRAINOPS_DATA_DIR"], "rows/sst2/train.csv").read_text())'
    job = script_job(cli, script, inputs={"rows": f"hf://datasets/{hub.name}?files=sst2/"})
    assert model_of(cli.json("deploy", "--job", job)) == "a,b"
    assert hub.downloads == ["sst2/train.csv"]


def test_a_bundle_is_the_only_source_at_a_site(cli, hub, monkeypatch):
    """tests/integration/test_bundle_jobs.py has the rest of such a bundle."""
    monkeypatch.setenv("TRAINOPS_CACHE", str(cli.folder / "cache"))
    monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.env["HF_ENDPOINT"])
    template = hub.env["HF_ENDPOINT"] + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = cli.folder / "a bundle"
    site = {"all": {"vars": {"trainops_bundle": str(folder)}}}
    environment = load_environment(cli.write("site", {"hosts.yml": json.dumps(site)}))
    job = load_job(job_of(cli, hub))
    bundle = Bundle(folder)
    (need,) = hub_inputs.needs([job], environment)
    bundle.add(need)
    bundle.index.files["toolkit/trainops.whl"] = bundle.index.files[need.path].model_copy(
        update={"about": {}}
    )
    bundle.save()
    shutil.rmtree(cli.folder / "cache")
    move_on(hub)
    hub.downloads.clear()

    base = hub_inputs.HubInput(job, "base", environment)
    assert base.pin(pytest.fail) == hub.first
    with base.files(hub.first, print) as files:
        assert {name: (files / name).read_text() for name in MODEL} == MODEL
    assert hub.downloads == []
    other = load_job(job_of(cli, hub, suffix="@v2"))
    with pytest.raises(InputError, match=f"lacks hf://{hub.name}@v2"):
        hub_inputs.HubInput(other, "base", environment).pin(pytest.fail)
