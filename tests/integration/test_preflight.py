import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.integration.jobs import output_file, script_job
from tests.stand_in import ACCESS_ID, ACCESS_KEY, StandIn
from trainops.remote.ports import free_ports


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    with StandIn(tmp_path_factory.mktemp("stand-in")) as stand_in:
        stand_in.add_table("clicks/ds=1", "id,n\n甲,1\n乙,2\n")
        stand_in.add_table("clicks/ds=2", "id,n:bigint\n")
        yield stand_in


def environment(cli, endpoint, key):
    variables = f"""\
        trainops_maxcompute_endpoint: {endpoint}
        trainops_maxcompute_access_id: {ACCESS_ID}
        trainops_maxcompute_access_key: "{key}"
        """
    return cli.write("env", {"hosts": "localhost\n", "group_vars/all/main.yml": variables})


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"key": "not-the-key"}, "trainops_maxcompute_access_key"),
        ({"is_dead": True}, "refused the connection"),
        ({"table": "nothing"}, "odps://demo/tables/nothing"),
        ({"table": "clicks/ds=3"}, "partition"),
        ({"table": "clicks/ds=2"}, "ds=2 is empty"),
        ({"min_rows": 3}, "has 2 rows, below min_rows (3)"),
    ],
)
def test_a_table_that_cannot_be_trained_on_stops_the_deploy(cli, stand_in, fault, said):
    dead = f"http://127.0.0.1:{free_ports(1)[0]}/api"
    endpoint = dead if fault.get("is_dead") else stand_in.endpoint
    env = environment(cli, endpoint, fault.get("key", ACCESS_KEY))
    table = "odps://demo/tables/" + fault.get("table", "clicks/ds=1")
    job = script_job(cli, "save()", inputs={"train": table}, min_rows=fault.get("min_rows", 1))
    done = cli("deploy", "--env", env, "--job", job, status=2)
    # By its own count, which leaves out how long a busy machine takes to start it.
    waits = [int(seconds) for seconds in re.findall(r"gave up after (\d+) s", done.stderr)]
    assert [wait < 15 for wait in waits] == ([True] if fault.get("is_dead") else [])
    assert said in done.stderr
    assert "job.yml:1" in done.stderr
    assert not list(cli.home.glob("*/runs"))
    assert cli.json("check", "--env", env, "--job", job, "--offline")["ok"]


def test_a_key_from_vault_reaches_the_job_and_nothing_else(cli, stand_in):
    env = environment(cli, stand_in.endpoint, "{{ vault_key }}")
    vault = cli.write("env", {"group_vars/all/vault.yml": f"vault_key: {ACCESS_KEY}\n"})
    password = cli.write("private", {"password": "open sesame\n"}) / "password"
    encrypt = [Path(sys.executable).with_name("ansible-vault"), "encrypt", "--vault-id", password]
    subprocess.run([*encrypt, vault / "group_vars/all/vault.yml"], check=True, capture_output=True)
    script = """
        import common_io
        config = os.environ["ODPS_CONFIG_FILE_PATH"]
        print(open(config).read(), os.environ)
        rows = common_io.table.TableReader(os.environ["TRAINOPS_INPUT_TRAIN"]).read(2)
        save(text=json.dumps([rows, config, os.stat(config).st_mode & 0o777])); wait("go")
        """
    job = script_job(cli, script, inputs={"train": "odps://demo/tables/clicks/ds=1"})
    words = ("deploy", "--env", env, "--job", job, "--debug")
    assert "ANSIBLE_VAULT_PASSWORD_FILE" in cli(*words, status=2).stderr

    cli.env["ANSIBLE_VAULT_PASSWORD_FILE"] = str(password)
    with (cli.folder / "said").open("w") as said:
        deploy = cli.start(*words, stdout=said, stderr=said)
    model = output_file(cli, "model")
    seen = [
        Path(f"/proc/{p}/{n}").read_bytes() for p in cli.processes() for n in ("cmdline", "environ")
    ]
    model.with_name("go").touch()
    assert deploy.wait() == 0

    rows, config, mode = json.loads(model.read_text())
    assert (rows, mode, Path(config).exists()) == ([["甲", 1], ["乙", 2]], 0o600, False)
    assert "access_key=[hidden]" in (cli.folder / "said").read_text()
    files = [cli.folder / "said", *filter(Path.is_file, cli.home.rglob("*"))]
    assert not [
        text for text in (*seen, *map(Path.read_bytes, files)) if ACCESS_KEY.encode() in text
    ]


def test_mistakes_in_the_environment_and_the_job_come_together(cli):
    env = cli.write("env", {"hosts": "[all:vars]\ntrainops_runner=slurm\n"})
    report = cli.json("check", "--env", env, "--job", script_job(cli, "", retries=-1), status=2)
    assert not report["ok"]
    assert [Path(f["where"]).name for f in report["findings"]] == ["hosts:2", "job.yml:1"]
    assert set(report["findings"][0]) == {"severity", "where", "problem", "remedy"}


def test_missing_files_are_named_before_anything_is_built(cli):
    job = script_job(cli, "", framework="tensorflow", entry="trian.py", inputs={"rows": "a.csv"})
    said = cli("deploy", "--job", job, status=2).stderr
    assert 'Did you mean "train.py"?' in said
    assert "a.csv does not exist" in said


def test_a_service_that_cannot_start_is_named(cli):
    variables = """\
        trainops_services:
          broken: {command: [sh, -c, "echo no luck; exit 4", "${broken.port}"]}
        """
    env = cli.write("env", {"hosts": "localhost\n", "group_vars/all.yml": variables})
    run = cli.json("deploy", "--env", env, "--job", script_job(cli, "save()"), status=1)
    assert "service broken exited with status 4" in run["last_lines"]
