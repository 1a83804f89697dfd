"""What stands in the way of using the Docker or containerd that a host already has."""

import re
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import PurePosixPath

from trainops.config.versions import OLDEST_CONTAINERD, numbers
from trainops.errors import Finding, StageError, counted
from trainops.provision import containerd
from trainops.provision.host import Host
from trainops.provision.merging import Settings, merge, parse
from trainops.provision.registry import docker_settings

SOCKET = "/run/containerd/containerd.sock"


def of_docker(host: Host) -> Iterator[Finding]:
    survey, otherwise = host.survey, "or set docker_enabled: false for this host."
    is_snap = survey.programs.get("docker", "").startswith("/snap/")
    if is_snap and "dockerd" not in survey.programs:
        problem = "has Docker as a snap, which does not read /etc/docker"
        yield Finding(host.name, problem, f"Remove the snap, {otherwise}")
    elif "dockerd" in survey.programs and not survey.has_unit("docker"):
        problem = f"has {survey.programs['dockerd']}, but docker.service is masked or missing"
        yield Finding(host.name, problem, f"Give it a unit that can start, {otherwise}")
    try:
        old = parse("/etc/docker/daemon.json", survey.docker_config)
    except StageError as error:
        yield from _on(host, error)
        return
    new = merge(old, _docker_settings(host), extend_lists=True)
    ends_containers = survey.is_in_swarm or not new.get("live-restore", True)
    if new != old and ends_containers and survey.docker_containers:
        cause = "it is in a Swarm" if survey.is_in_swarm else "live-restore is off"
        yield Finding(
            host.name,
            "restarting Docker for the inventory's settings would end "
            f"{counted(survey.docker_containers, 'container')}, since {cause}",
            f"Stop what runs there, {otherwise}",
        )


def of_containerd(host: Host) -> Iterator[Finding]:
    survey = host.survey
    found = re.search(r" v?(\d+\.\d+)\.", survey.containerd_version)
    if found and numbers(found[1]) < numbers(OLDEST_CONTAINERD):
        yield Finding(
            host.name,
            f"has containerd {found[1]}, and Kubernetes needs {OLDEST_CONTAINERD} or later",
            "Upgrade it, or remove the package that it came with.",
        )
    elif "containerd" in survey.programs and not survey.has_unit("containerd"):
        yield Finding(
            host.name,
            f"has {survey.programs['containerd']}, but containerd.service is masked or missing",
            "Give it a unit that can start, or remove it.",
        )
    try:
        containerd.configure(containerd.CONFIG, survey.containerd_config, {})
        config = parse(containerd.CONFIG, survey.containerd_config)
        if not host.is_member:
            yield from _elsewhere(host, config)
        if not host.is_member and found and found[1].startswith("1."):
            yield from _overriding_import(host, config)
    except StageError as error:
        yield from _on(host, error)


def _docker_settings(host: Host) -> Settings:
    """What the role docker merges into daemon.json."""
    stated = host.variable("docker_config")
    return merge(docker_settings(host.cluster), stated if isinstance(stated, dict) else {})


def _elsewhere(host: Host, config: Settings) -> Iterator[Finding]:
    file = re.search(r" --?(?:config|c)[ =](\S+)", host.survey.command_of("containerd"))
    if file and file[1] != containerd.CONFIG:
        yield Finding(
            host.name,
            f"containerd.service reads {file[1]}, and trainops writes {containerd.CONFIG}",
            "Take that option out of the unit, and make the second file a link to the first.",
        )
    if (address := config.get("grpc", {}).get("address") or SOCKET) not in (
        SOCKET,
        f"/var{SOCKET}",
    ):
        problem = f"containerd listens on {address}, and Kubernetes is given {SOCKET}"
        yield Finding(host.name, problem, f"Take grpc.address out of {containerd.CONFIG}.")


def _overriding_import(host: Host, config: Settings) -> Iterator[Finding]:
    """In containerd 1, the last file that names a plugin replaces all that plugin's settings."""
    folder = PurePosixPath(containerd.CONFIG).parent
    overriding = [
        (path, text)
        for pattern in config.get("imports", [])
        for path, text in host.survey.containerd_drop_ins.items()
        if fnmatch(path, str(folder / pattern))
        and {"cri", containerd.CRI} & set(parse(path, text).get("plugins", {}))
    ]
    # One that was made from our file, as by nvidia-ctk, repeats our settings.
    if overriding and str(host.cluster.images["pause"].reference) not in overriding[-1][1]:
        problem = f"containerd imports {overriding[-1][0]}, which would override our settings"
        yield Finding(host.name, problem, f"Move that file's settings into {containerd.CONFIG}.")


def _on(host: Host, error: StageError) -> Iterator[Finding]:
    return (Finding(host.name, f"{one.where} {one.problem}", one.remedy) for one in error.findings)
