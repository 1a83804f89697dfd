"""Assembled images: the same as Docker's, and enough on a machine that has no Docker."""

import hashlib
import json
import os
import shutil
import tarfile
from pathlib import Path
from uuid import uuid4

from tests.integration.jobs import script_job
from tests.lab.runs import engine_only_base
from trainops.images.layers import MTIME
from trainops.lab import services
from trainops.operations.target import open_target
from trainops.runners.imaging import builder_for


def test_a_machine_with_no_docker_builds_pushes_and_deploys(cluster):
    job = script_job(cluster, f"save(text='{(text := uuid4().hex)}')")
    env = cluster.variant(trainops_docker_host="unix:///nowhere")
    said = cluster.shell(f"make -s build push ENV={env} JOB={job}")
    run = cluster.json("deploy", "--env", env, "--job", job)
    assert "OCI layout" in said
    assert run["image"] in said
    assert Path(run["output_dir"], "model").read_text() == text


def contents(image, folder):
    """An image's configuration, and all that is known of each file but its time."""
    container = services.docker("create", image, "true").strip()
    services.docker("export", f"--output={folder}/files.tar", container)
    services.docker("rm", container)
    files = {}
    with tarfile.open(folder / "files.tar") as tar:
        for member in tar:
            digest = member.isfile() and hashlib.sha256(tar.extractfile(member).read()).digest()
            files[member.name] = (member.type, member.mode, member.uid, member.linkname, digest)
    (found,) = json.loads(services.docker("inspect", image))
    config = {key: value for key, value in found["Config"].items() if value and key != "Image"}
    return config | {"platform": (found["Os"], found["Architecture"])}, files


def test_docker_builds_the_same_from_the_rendered_dockerfiles(lab):
    job = script_job(
        lab, f"save(text='{uuid4()}')", resources={"gpu": 1}, base_image=engine_only_base()
    )
    (job / "工具 a").mkdir()
    (job / "工具 a" / ("long" * 40)).write_text("#!/bin/sh")
    (job / "工具 a" / ("long" * 40)).chmod(0o700)
    assembled = lab.json("build", "--env", "lab", "--job", job)["image"]
    lab("render", "--env", "lab", "--job", job, "--out", lab.folder)

    builder = builder_for(open_target("lab", str(job)))
    ours = contents(assembled, lab.folder)
    for name in ("dependencies", "code"):
        recipe, file = getattr(builder, name), f"--file={lab.folder}/{name}.Dockerfile"
        lab.undo.callback(services.docker, "rmi", tag := builder.reference(recipe))
        # A copy, since its files are links into caches. The bytecode is for files of that time.
        context = shutil.copytree(recipe.context_in(lab.folder), lab.folder / name, symlinks=True)
        for path in context.rglob("*.py"):
            os.utime(path, (MTIME, MTIME))
        services.docker("build", "--no-cache", "--network=none", f"--tag={tag}", file, context)
    dockers = contents(assembled, lab.folder)

    assert "COPY dir:" in services.docker("history", assembled)  # The name is now Docker's image.
    assert f"data/工具 a/{'long' * 40}" in ours[1]
    assert ours[0] == dockers[0]
    assert sorted(ours[1].items() ^ dockers[1].items(), key=str) == []
