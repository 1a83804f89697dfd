"""The files of secrets that a run's processes get. They are kept outside the run's folder."""

import json

from common_io import config as odps_config
from trainops.config.environment import Environment
from trainops_supervisor import webhook
from trainops_supervisor.output import HIDDEN_FILE, STORE_FILE

ODPS_FILE = "odps_config.ini"


def secret_files(environment: Environment) -> dict[str, str]:
    files = {HIDDEN_FILE: json.dumps({"values": environment.secrets})}
    if environment.settings.trainops_webhook:
        files[webhook.FILE] = json.dumps({"url": environment.settings.trainops_webhook})
    if environment.maxcompute:
        files[ODPS_FILE] = odps_config.render(environment.maxcompute)
    if environment.store and environment.settings.trainops_store:
        files[STORE_FILE] = json.dumps(environment.store._asdict())
    return files


def secret_variables(environment: Environment, folder: str) -> dict[str, str]:
    return {"ODPS_CONFIG_FILE_PATH": f"{folder}/{ODPS_FILE}"} if environment.maxcompute else {}
