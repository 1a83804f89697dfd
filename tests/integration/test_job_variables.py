"""A job's `env` and `secrets`, and the shell's variables that it inherits on this machine."""

import base64
import json
from pathlib import Path

import pytest

from tests.integration.jobs import output_file, script_job
from tests.robots import listening

TOKEN, OTHER = "own t0ken/$(id)'é", "other-k3y-value"
PEM = "-----BEGIN X-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END X-----\n"
DUMP = "save(text=json.dumps(dict(os.environ)))"
FAIL_ONCE = """
    if not (out / "first").exists():
        save("first", os.environ.get("SEED"))
        sys.exit(1)
    save(text=[os.environ.get("SEED"), os.environ.get("MODE")])
"""
HOLD = 'os.environ.get("SEED"); wait("go")'


@pytest.fixture(params=["local", "ssh"])
def site(cli, request):
    """Return the flags for an environment on this machine with these settings."""

    def site(**settings):
        settings |= {"work_dir": f"{cli.home}/work dir"} if request.param == "ssh" else {}
        variables = {f"trainops_{name}": value for name, value in settings.items()}
        hosts = {"hosts": {"server": {"ansible_connection": "local"}}, "vars": variables}
        return "--env", cli.write("site", {"hosts.yml": json.dumps({"all": hosts})})

    return site


def model_of(run):
    return Path(run["output_dir"], "model").read_text()


def test_env_reaches_the_job_as_written_and_is_recorded(cli, site):
    env = {"SEED": 1, "TEXT": "$HOME $(id) é", "LOGS": "${output_dir}/${tag}", "PYTHONPATH": "src"}
    job = script_job(cli, f"import mine\n{DUMP}", env=env | {"PYTHONUNBUFFERED": ""})
    cli.write("job", {"src/mine.py": ""})
    cli.env["SEED"] = "9"

    run = cli.json("deploy", "--job", job, *site(), "--set", "env.SEED=02", "--param", "tag=a")

    seen = json.loads(model_of(run))
    assert (seen["SEED"], seen["TEXT"], seen["PYTHONUNBUFFERED"]) == ("02", env["TEXT"], "")
    assert seen["LOGS"] == seen["TRAINOPS_OUTPUT_DIR"] + "/a"
    assert seen["PYTHONPATH"].startswith("src:")
    assert run["settings"]["env.SEED"] == "02"


def test_env_tells_runs_apart_and_stays_on_resume(cli):
    deploy = "deploy", "--job", script_job(cli, HOLD, env={"SEED": 1}), "--detach"
    ids = [cli.json(*deploy, *more)["id"] for more in ((), (), ("--set", "env.SEED=2"))]
    assert ids[0] == ids[1] != ids[2]

    job = script_job(cli, FAIL_ONCE, name="flaky", env={"SEED": 1})
    failed = cli.json("deploy", "--job", job, "--set", "env.SEED=7", status=1)
    script_job(cli, FAIL_ONCE, name="flaky", env={"SEED": 3})
    assert model_of(cli.json("resume", failed["id"])) == "['7', None]"


def test_a_job_gets_only_its_secrets_and_nothing_keeps_them(cli, site):
    script = """
        import base64
        names = "HF_TOKEN", "KEY_FILE", "FROM_SHELL", "UNNAMED", "WANDB_API_KEY"
        values = [os.environ.get(name) for name in names]
        attempt = len(list(out.glob("seen-*")))
        save("seen-%d" % attempt, json.dumps([v and v[::-1] for v in values]))
        print(values, *values, base64.b64encode(values[0].encode()))
        save() if attempt == 2 else sys.exit(values[0])
    """
    job = script_job(cli, script, secrets=["HF_TOKEN", "KEY_FILE", "FROM_SHELL"], retries=1)
    cli.env |= {"HF_TOKEN": "loses", "FROM_SHELL": "sh3ll-value", "WANDB_API_KEY": "w" * 40}
    cli.env["UNNAMED"] = OTHER
    with listening("json") as robot:
        env = site(
            secrets={"HF_TOKEN": TOKEN, "KEY_FILE": PEM, "UNNAMED": OTHER}, webhook=robot.url
        )
        said = cli("deploy", "--job", job, *env, status=1)
        run = cli.json("resume", "last", *env)
    cli("support", "last", *env, "--out", cli.folder / "support.txt")

    for attempt in range(3):
        seen = json.loads(Path(run["output_dir"], f"seen-{attempt}").read_text())
        assert seen == [TOKEN[::-1], PEM[::-1], "sh3ll-value"[::-1], None, None]
    assert run["secrets"] == ["FROM_SHELL", "HF_TOKEN", "KEY_FILE"]
    assert "[hidden]" in said.stdout
    assert [body["state"] for body in robot.bodies] == ["failed", "succeeded"]
    kept = [(cli.folder / "support.txt").read_bytes()]
    assert b"[hidden]" in kept[0]
    kept += [path.read_bytes() for path in cli.home.rglob("*") if is_of_a_run(path)]
    kept += [(said.stdout + said.stderr + str(robot.bodies)).encode()]
    for secret in (b"own t0ken", b"MIIEvQ", b"sh3ll-value", base64.b64encode(TOKEN.encode())):
        assert not any(secret in data for data in kept), secret


def is_of_a_run(path):
    return path.is_file() and "runs" in path.parts


def test_exec_has_the_variables_and_no_command_line_has_a_secret(cli):
    cli.env |= {"HF_TOKEN": OTHER, "WANDB_API_KEY": "w" * 40}
    job = script_job(cli, 'save("up"); wait("go")', secrets="HF_TOKEN", env={"PATH": "bin"})
    cli("deploy", "--job", job, "--detach")
    output_file(cli, "up")
    said = cli("exec", "last", "--", "sh", "-c", 'echo "$HF_TOKEN $WANDB_API_KEY $PATH"').stdout
    assert said.startswith(f"{OTHER}  bin:/")
    lines = [Path(f"/proc/{pid}/cmdline").read_text() for pid in cli.processes()]
    assert lines
    assert not any(OTHER in line for line in lines)


def test_check_refuses_a_secret_that_is_missing_or_would_be_recorded(cli):
    check = "check", "--offline", "--job", script_job(cli, "save()", secrets=["A_TOKEN"])
    assert "the secret A_TOKEN has no value" in cli(*check, status=2).stderr
    cli.env["A_TOKEN"] = OTHER
    cli(*check)
    for wrong, problem in [
        (f"args.login={OTHER}", "args.login holds the secret A_TOKEN"),
        ("env.A_TOKEN=x", "A_TOKEN is also under secrets"),
        (f"trainops_secrets.A_TOKEN={OTHER}", "trainops_secrets is a secret"),
        (f"secrets=[A_TOKEN={OTHER}]", "must be a list of names, with no values"),
    ]:
        said = cli(*check, "--set", wrong, status=2).stderr
        assert problem in said
        assert OTHER not in said
    assert "env.B_TOKEN looks like a secret" in cli(*check, "--set", "env.B_TOKEN=abcdefgh").stderr


def test_a_job_without_secrets_still_inherits_a_token_but_its_log_hides_it(cli):
    cli.env |= {"HF_TOKEN": OTHER, "SORT_KEY": "accuracy"}
    script = f"print(os.environ['HF_TOKEN'], 'accuracy'); {DUMP}"
    run = cli.json("deploy", "--job", script_job(cli, script))
    assert json.loads(model_of(run))["HF_TOKEN"] == OTHER
    assert cli("logs", "last").stdout.startswith("chief-0 | [hidden] accuracy\n")


def test_deploys_that_differ_in_the_shell_are_not_merged_unnoticed(cli, site):
    deploy = "deploy", "--job", script_job(cli, HOLD), "--detach", *site()

    def deployed(**shell):
        cli.env |= shell
        return cli.json(*deploy)

    first, second = deployed(SEED="1"), deployed(SEED="2")
    other_terminal = deployed(SSH_TTY="/dev/pts/7", TMUX_PANE="%3", HF_TOKEN=OTHER)
    read_by_a_library = deployed(PL_GLOBAL_SEED="5")

    assert first["id"] != second["id"] == other_terminal["id"] == read_by_a_library["id"]
    assert other_terminal["warnings"] == second["warnings"] == []
    assert "differs from this one in PL_GLOBAL_SEED" in read_by_a_library["warnings"][0]


def test_resume_gives_back_a_number_of_the_shell_and_warns_of_a_text(cli, site):
    cli.env |= {"SEED": "7", "MODE": "perhaps-private"}
    failed = cli.json("deploy", "--job", script_job(cli, FAIL_ONCE), *site(), status=1)
    del cli.env["SEED"], cli.env["MODE"]

    run = cli.json("resume", failed["id"], *site())

    assert model_of(run) == "['7', None]"
    assert "differs from this one in MODE, and gets this one's" in run["warnings"][0]
    files = filter(is_of_a_run, cli.home.rglob("*"))
    assert not any(b"perhaps-private" in path.read_bytes() for path in files)
