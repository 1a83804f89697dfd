"""Real MinIO, from conda-forge: the program, how it is started, and its first buckets."""

import os
import socket
import subprocess
import time
from pathlib import Path

from trainops.config.bundle import Bundle, service_program_path
from trainops.images.lock import this_platform
from trainops.lab import layout
from trainops_store import transfer
from trainops_store.account import Account
from trainops_store.address import parse

BUCKETS = ("samples", "scratch", "runs")


def program(bundle: Path | None = None) -> Path:
    if bundle and (own := Bundle(bundle).runnable(service_program_path("minio", this_platform()))):
        return own
    path = layout.cache() / "minio" / "bin" / "minio"
    if not path.exists():
        from trainops.lab import parts

        parts.conda_programs("minio", "minio-server")
    return path


def variables(account: Account) -> dict[str, str]:
    """MinIO's environment: its login, with updates and telemetry switched off."""
    return {
        "MINIO_ROOT_USER": account.access_key,
        "MINIO_ROOT_PASSWORD": account.secret_key,
        **dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off"),
    }


def command(address: str, folder: Path, bundle: Path | None = None) -> list[str]:
    """MinIO's command. Objects go in `folder`/data, and a certificate in `folder`/certs."""
    options = ["--quiet", f"--address={address}", f"--certs-dir={folder / 'certs'}"]
    return [os.fspath(program(bundle)), "server", *options, os.fspath(folder / "data")]


def wait_until_ready(port: int, process: subprocess.Popen[bytes], seconds: float = 90) -> bool:
    """Wait until MinIO listens. It then answers 503 for a moment, which clients retry."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with socket.socket() as probe:
            if probe.connect_ex(("127.0.0.1", port)) == 0:
                return True
        time.sleep(0.02)
    return False


def seed(account: Account, samples: Path, state_dir: Path) -> None:
    """Make the buckets, and fill each from the folder of its name in `samples`."""
    for name in BUCKETS:
        address = parse(f"s3://{name}")
        transfer.make_bucket(account, address)
        if (samples / name).is_dir():
            transfer.push(account, samples / name, address, state_dir)
