import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT
from trainops.config.environment import load_environment
from trainops.errors import InputError


def mistakes(source, sets=()):
    with pytest.raises(InputError) as caught:
        load_environment(source, sets)
    return [f"{f.where.rpartition('/')[2]} {f.problem}. {f.remedy}" for f in caught.value.findings]


def test_an_ini_inventory_resolves_jinja_and_environment_variables(cli, monkeypatch):
    monkeypatch.setenv("MY_KEY", "key-from-the-shell")
    hosts = """\
        [trainers]
        localhost
        [all:vars]
        region=north
        trainops_maxcompute_endpoint=https://{{ region }}.example.invalid/api
        trainops_maxcompute_access_id=an-id
        trainops_maxcompute_access_key={{ lookup('env', 'MY_KEY') }}
        """
    environment = load_environment(cli.write("生产 env", {"hosts.ini": hosts}))
    assert environment.name == "生产 env"
    assert environment.maxcompute[:3] == (
        "an-id",
        "key-from-the-shell",
        "https://north.example.invalid/api",
    )
    assert "key-from-the-shell" not in repr(environment)


def test_all_mistakes_come_together_with_their_lines(cli):
    variables = """\
        trainops_runer: hosts
        trainops_maxcompute_endpoint: <endpoint>
        trainops_job: "{{ nothing }}"
        trainops_grace: 1
        trainops_grace: 2
        trainops_maxcompute_access_key: 0123
        """
    source = cli.write("env", {"hosts": "localhost\n", "group_vars/all.yml": variables})
    found = mistakes(source)
    expected = [
        'all.yml:1 trainops_runer is not a setting. Did you mean "trainops_runner"?',
        "all.yml:2 trainops_maxcompute_endpoint still holds the placeholder <endpoint>",
        "all.yml:3 trainops_job cannot be resolved: 'nothing' is undefined",
        "all.yml:5 trainops_grace is set twice",
        "all.yml:6 trainops_maxcompute_access_key is not text",
    ]
    assert [said[: len(start)] for said, start in zip(found, expected, strict=True)] == expected


@pytest.mark.parametrize(
    ("name", "content", "wanted"),
    [
        ("hosts.ini", "\ufeff[all]\nlocalhost\n".encode(), "hosts.ini:1 starts with a byte-order"),
        ("hosts.ini", b"[all:vars]\na=hunter2  # new\n", "hosts.ini:2 a has a comment after it"),
        ("hosts.YML", b"all:\n", "Rename it"),
        ("hosts.ini", b"[all:vars]\na=1\na=2\n", "hosts.ini:3 a is set twice"),
        (
            "hosts.ini",
            b"[g]\nlocalhost trainops_job=x\n",
            "hosts.ini:2 trainops_job is set for host",
        ),
        ("hosts.ini", b"[g]\nlocalhost hunter2\n", "Expected key=value"),
        ("hosts.yml", b"all:\n  vars: {a: hunter2\n", "not valid YAML"),
        ("hosts.yml", b"all:\n  hosts: [a, b]\n", "hosts"),
        ("hosts.yml", "all:\n # 主机\n".encode("gbk"), "hosts.yml:2 is not UTF-8"),
    ],
)
def test_a_broken_file_is_refused_without_quoting_it(tmp_path, capfd, name, content, wanted):
    (tmp_path / name).write_bytes(content)
    said = str(mistakes(tmp_path))
    assert wanted in said
    assert "hunter2" not in said + str(capfd.readouterr())


def test_yaml_saved_on_windows_reads_like_a_clean_file(tmp_path):
    text = "\ufeffall:\r\n  vars:\r\n    trainops_job: 推荐\r\n"
    (tmp_path / "hosts.yml").write_bytes(text.encode())
    assert load_environment(tmp_path).settings.trainops_job == "推荐"


def test_a_users_own_odps_config_gives_the_account(cli):
    source = cli.write(
        "env",
        {
            "hosts": "[all:vars]\ntrainops_maxcompute_config=../odps_config.ini\n",
            "../odps_config.ini": "access_id=id\naccess_key=key\nend_point=http://127.0.0.1:1/api\n",
        },
    )
    assert load_environment(source).maxcompute[:3] == ("id", "key", "http://127.0.0.1:1/api")


def test_half_an_account_names_the_missing_half(cli):
    source = cli.write("env", {"hosts": "[all:vars]\ntrainops_maxcompute_access_id=id\n"})
    said = str(mistakes(source))
    assert "trainops_maxcompute_endpoint is empty" in said
    assert "trainops_maxcompute_access_key is empty" in said


def test_set_overrides_a_setting_but_takes_no_secret(cli):
    source = cli.write("env", {"hosts": "localhost\n"})
    assert load_environment(source, ["trainops_grace=2m"]).settings.trainops_grace == 120
    assert "is a secret" in mistakes(source, ["trainops_maxcompute_access_key=x"])[0]


def test_installers_and_certificates_beside_the_hosts_are_neither_parsed_nor_run(cli):
    ran = cli.folder / "ran"
    carried = {"ca.crt": "-----BEGIN CERTIFICATE-----", "files/calico.yaml": "kind: DaemonSet"}
    carried["driver.run"] = f"#!/bin/sh\ntouch '{ran}'\n"
    folder = cli.write("site", {"hosts.ini": "[trainers]\nlocalhost\n", **carried})
    (folder / "driver.run").chmod(0o755)

    listed = [Path(sys.executable).with_name("ansible-inventory"), "-i", folder, "--list"]
    subprocess.run(listed, cwd=ROOT, check=True, stdin=subprocess.DEVNULL, capture_output=True)
    runs = [Path(sys.executable).with_name("trainops"), "runs", "--env", folder]
    done = subprocess.run(runs, cwd=cli.folder, env=cli.env)

    assert (done.returncode, ran.exists()) == (0, False)
