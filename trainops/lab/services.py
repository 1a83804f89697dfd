"""What the lab's gateway offers: a Docker engine, a registry, an S3 store and MaxCompute."""

import json
import shutil
import socket
import sys
from functools import partial

import bcrypt

from trainops import paths
from trainops.errors import StageError
from trainops.lab import credentials, layout, minio, parts, sandbox
from trainops.lab.shell import REMEDY, run, succeeds, wait_until
from trainops_store.account import Account
from trainops_store.errors import StoreError

STATE = layout.STATE
SOCKET = STATE / "docker.sock"


def docker_command(*words: object) -> list[object]:
    client = parts.engine() / "usr/bin/docker"
    return [client, f"--host=unix://{SOCKET}", f"--config={STATE / 'docker-client'}", *words]


def docker(*words: object, stdin: str = "") -> str:
    return run(*docker_command(*words), stdin=stdin, env={})


def start_engine() -> None:
    config = {
        "hosts": [f"unix://{SOCKET}"],
        "data-root": str(STATE / "docker"),
        "deprecated-key-path": str(STATE / "docker-key.json"),
        "group": "root",
        "bridge": "none",
        "iptables": False,
        "ip-forward": False,
        "ip-masq": False,
        "userland-proxy": False,
        "oom-score-adjust": 0,
        "cgroup-parent": f"/{layout.NAME}",
        "exec-opts": ["native.cgroupdriver=cgroupfs"],
    }
    (STATE / "daemon.json").write_text(json.dumps(config))
    # The engine reads a registry's CA from the usual place or from SSL_CERT_FILE, and no other.
    trust = {"SSL_CERT_FILE": str(credentials.FOLDER / "ca.crt")}
    sandbox.start_daemon("docker", ["dockerd", f"--config-file={STATE}/daemon.json"], trust)
    wait_until(lambda: succeeds(*docker_command("version")), "the lab's Docker engine")
    if layout.NAME not in docker("network", "ls", "--format={{.Name}}").split():
        addresses = (f"--subnet={layout.SUBNET}", f"--gateway={layout.GATEWAY}")
        bridge = f"--opt=com.docker.network.bridge.name={layout.BRIDGE}"
        docker("network", "create", *addresses, bridge, layout.NAME)


def start_servers() -> None:
    for start in (_start_registry, _start_s3, _start_maxcompute):
        start()
    for port in (layout.REGISTRY_PORT, layout.S3_PORT, layout.MAXCOMPUTE_PORT):
        wait_until(partial(is_listening, layout.GATEWAY, port), f"the lab's port {port}")


def fill_s3() -> None:
    try:
        minio.seed(_s3_account(), paths.SOURCE / "samples/buckets", STATE / "seeding")
    except StoreError as error:
        remedy = f"If you use a proxy, list {layout.GATEWAY} in NO_PROXY. {REMEDY}"
        raise StageError.at("lab", f"{error.where}: {error.problem}", remedy) from error


def is_listening(address: str, port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((address, port)) == 0


def _start_registry() -> None:
    hashed = bcrypt.hashpw(credentials.password("registry").encode(), bcrypt.gensalt(rounds=4))
    (STATE / "htpasswd").write_text(f"{layout.USER}:{hashed.decode()}\n")
    tls = {
        "certificate": f"{credentials.FOLDER}/server.crt",
        "key": f"{credentials.FOLDER}/server.key",
    }
    config = {
        "version": "0.1",
        "storage": {
            "filesystem": {"rootdirectory": f"{STATE}/registry"},
            "delete": {"enabled": True},
        },
        "http": {"addr": layout.REGISTRY, "tls": tls},
        "auth": {"htpasswd": {"realm": "lab", "path": f"{STATE}/htpasswd"}},
    }
    (STATE / "registry.yml").write_text(json.dumps(config))
    sandbox.start_daemon("registry", ["docker-registry", "serve", STATE / "registry.yml"], {})


def _s3_account() -> Account:
    endpoint = f"http://{layout.GATEWAY}:{layout.S3_PORT}"
    return Account(endpoint, access_key="lab-s3-id", secret_key=credentials.password("s3"))


def _start_s3() -> None:
    address = f"{layout.GATEWAY}:{layout.S3_PORT}"
    command = [minio.program(), "server", f"--address={address}", STATE / "s3"]
    sandbox.start_daemon("s3", command, minio.variables(_s3_account()))


def _start_maxcompute() -> None:
    shutil.copytree(paths.SOURCE / "samples/tables", STATE / "tables", dirs_exist_ok=True)
    command = [sys.executable, "-m", "trainops.lab.maxcompute", f"--bind={layout.GATEWAY}"]
    command += [f"--port={layout.MAXCOMPUTE_PORT}", f"--tables={STATE}/tables"]
    command += [f"--uploads={STATE}/uploads", f"--faults={STATE}/faults.json"]
    keys = {
        "ODPS_ACCESS_ID": "lab-access-id",
        "ODPS_ACCESS_KEY": credentials.password("maxcompute"),
    }
    sandbox.start_daemon("maxcompute", command, keys)
