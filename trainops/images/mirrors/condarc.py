"""Read conda-forge's mirrors, proxies and CA from .condarc, which rattler ignores."""

import os
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from trainops.config.values import is_on
from trainops.errors import InputError

CHANNEL = "conda-forge"
FOLDERS = (
    *("/etc/conda", "/var/lib/conda", "$CONDA_ROOT", "$MAMBA_ROOT_PREFIX"),
    *("$XDG_CONFIG_HOME/conda", "~/.config/conda", "~/.conda"),
)


class Condarc(BaseModel):
    channels: list[str] = []
    channel_alias: str = ""
    custom_channels: dict[str, str] = {}
    mirrored_channels: dict[str, list[str]] = {}
    proxy_servers: dict[str, str | None] = {}
    ssl_verify: bool | str = True
    """Whether to verify TLS, or the path of a CA file."""

    @property
    def addresses(self) -> list[str]:
        """The mirrors of conda-forge, in the order to try them. Empty if none is named."""
        listed = [c for c in self.channels if "://" in c and c.rstrip("/").endswith(f"/{CHANNEL}")]
        choices = (
            _under(os.environ.get("CONDA_CHANNEL_ALIAS")),
            self.mirrored_channels.get(CHANNEL),
            _under(self.custom_channels.get(CHANNEL)),
            listed,
            _under(self.channel_alias),
        )
        return [os.path.expandvars(each).rstrip("/") for each in next(filter(None, choices), [])]

    @property
    def verifies(self) -> bool:
        return is_on(self.ssl_verify)

    @property
    def ca(self) -> str:
        is_path = str(self.ssl_verify).lower() not in ("true", "yes", "on", "1", "truststore")
        return str(self.ssl_verify) if is_path and self.verifies else ""


def read() -> Condarc:
    merged: dict[str, Any] = {}
    for file in _files():
        try:
            given = yaml.safe_load(file.read_bytes()) or {}
            own = Condarc.model_validate({k: v for k, v in dict(given).items() if v is not None})
        except (yaml.YAMLError, ValidationError, TypeError, ValueError) as error:
            # The error's own text may quote a password.
            remedy = "Fix it. `conda config --validate` shows where."
            raise InputError.at(file, "is not a .condarc", remedy) from error
        for key, value in own.model_dump(exclude_unset=True).items():
            if isinstance(value, list):
                value = value + merged.get(key, [])
            merged[key] = merged.get(key, {}) | value if isinstance(value, dict) else value
    if verify := os.environ.get("CONDA_SSL_VERIFY"):
        merged["ssl_verify"] = verify
    return Condarc(**merged)


def _under(address: str | None) -> list[str]:
    return [f"{address.rstrip('/')}/{CHANNEL}"] if address else []


def _files() -> list[Path]:
    """The .condarc files that exist. Later ones override earlier ones."""
    files = []
    for folder in map(_path, FOLDERS):
        files += [folder / ".condarc", folder / "condarc", *sorted(folder.glob("condarc.d/*.y*ml"))]
    last = ("~/.condarc", "~/.mambarc", "$CONDA_PREFIX/.condarc", "$CONDARC", "$MAMBARC")
    return [
        file for file in (*files, *map(_path, last)) if os.access(file, os.R_OK) and file.is_file()
    ]


def _path(name: str) -> Path:
    return Path(os.path.expandvars(name)).expanduser()
