import io
import json
import os
import random
import shutil
import tarfile
import tomllib
from contextlib import nullcontext
from dataclasses import replace
from types import SimpleNamespace

import pytest

from tests.conftest import ROOT
from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.errors import InputError, StageError
from trainops.images import layers, python_env, recipe
from trainops.images.builder import Builder
from trainops.images.engine import Engine
from trainops.images.instructions import Instructions
from trainops.images.registry import Registry, Repository
from trainops.progress import Progress
from trainops.provision.registry import docker_settings, trust_files
from trainops.runners.imaging import Published

DIGEST = f"sha256:{'ab' * 32}"
BASES = {"cpu": "registry.invalid/debian:12", "gpu": "registry.invalid/cuda:12"}


@pytest.fixture
def cluster_with(tmp_path):
    def load(**settings):
        settings = {"registry": "registry.invalid/team", "base_images": BASES, **settings}
        variables = {f"trainops_{name}": value for name, value in settings.items()}
        (tmp_path / "site.yml").write_text(json.dumps({"all": {"vars": variables}}))
        return Cluster(load_environment(tmp_path / "site.yml"))

    return load


@pytest.fixture
def job(tmp_path):
    """The example, which has a lock, so nothing is resolved."""
    return shutil.copytree(ROOT / "jobs/easyrec", tmp_path / "ctr")


def builder(job, cluster, *sets):
    return Builder(load_job(job, sets), cluster, None, print)


def tags(*arguments):
    made = builder(*arguments)
    return made.dependencies.tag, made.code.tag


def test_an_edit_changes_the_code_tag_and_not_the_dependencies(job, cluster_with):
    before = tags(job, cluster_with())
    (job / "features.py").write_text("WIDTH = 8")
    after = tags(job, cluster_with())
    assert after[0] == before[0]
    assert after[1] != before[1]


def test_arguments_and_resources_change_no_tag(job, cluster_with):
    sets = ("args.train_config.num_steps=9", "resources.memory=9Gi", "replicas.worker=3")
    assert tags(job, cluster_with(), *sets) == tags(job, cluster_with())


def test_another_base_image_changes_both_tags(job, cluster_with):
    other = tags(job, cluster_with(), "base_image=registry.invalid/ubuntu:24.04")
    assert not set(other) & set(tags(job, cluster_with()))


def test_the_base_image_follows_the_accelerator(job, cluster_with):
    assert builder(job, cluster_with(), "resources.gpu=1").dependencies.base == BASES["gpu"]
    with pytest.raises(InputError, match="no base image for a npu job"):
        builder(job, cluster_with(), "resources.npu=1")


def test_a_jobs_own_dockerfile_is_used_as_written(job, cluster_with):
    (job / "Dockerfile").write_text("FROM mine\nRUN echo {{ plain }}\n")
    made = builder(job, cluster_with(), "dockerfile=Dockerfile")
    assert made.dependencies.dockerfile == "FROM mine\nRUN echo {{ plain }}\n"
    assert f"FROM {made.reference(made.dependencies)}\n" in made.code.dockerfile


def test_ignored_files_and_secrets_reach_neither_tag_nor_context(job, cluster_with, tmp_path):
    (job / ".dockerignore").write_text("*.csv\n!vocabulary.csv\n")
    (job / "vocabulary.csv").write_text("a")
    before = tags(job, cluster_with())
    left_out = {"dump.csv", ".env", "odps_config.ini"}
    for name in left_out:
        (job / name).write_text("private")
    assert tags(job, cluster_with()) == before
    builder(job, cluster_with()).code.fill(tmp_path / "context")
    sent = {path.name for path in (tmp_path / "context/root/data").iterdir()}
    assert {"vocabulary.csv", "easyrec_model.config"} <= sent
    assert not sent & left_out


def test_large_libraries_move_to_a_layer_of_their_own(job, cluster_with, tmp_path, monkeypatch):
    large = recipe.LARGE_FILE
    sizes = {"tf/core.so.1": large, "tf/small.so": large - 1, "tf/words.txt": large}

    def install(_lock, _platform, context, *_):
        (context / "packages/tf").mkdir(parents=True)
        for name, size in sizes.items():
            (context / "packages" / name).write_bytes(bytes(size))

    monkeypatch.setattr(python_env, "install_for_image", install)
    dependencies, context = builder(job, cluster_with()).dependencies, tmp_path / "context"
    dependencies.fill(context)
    found = {str(path.relative_to(context)) for path in context.glob("*/tf/*")}
    assert found == {"large/tf/core.so.1", "packages/tf/small.so", "packages/tf/words.txt"}
    assert f"COPY large/ {recipe.PYTHON_PREFIX}/" in dependencies.dockerfile


def engine_that_says(cluster, *messages):
    """A stand-in for the SDK's client, whose every stream is these messages."""

    def stream(*_, **__):
        return iter(messages)

    api = SimpleNamespace(build=stream, push=stream, api_version="1.41")
    return Engine(api, cluster, Registry(cluster), print)


def test_an_error_inside_a_build_stream_is_an_error_with_the_lines_before_it(cluster_with):
    said = ({"stream": "ImportError: libGL.so.1\n"}, {"error": "returned a non-zero code: 1"})
    engine = engine_that_says(cluster_with(), *said)
    with pytest.raises(StageError, match=r"non-zero code: 1\s+ImportError: libGL"):
        engine.build("image", io.BytesIO(), "Dockerfile", "none")


def test_a_push_takes_its_digest_from_the_registry_since_docker_29_sends_none(
    cluster_with, monkeypatch
):
    monkeypatch.setattr(Repository, "digest_of", lambda _, tag: {"one": DIGEST}[tag])
    name, sent = "registry.invalid/team/i:one", {"id": "layer", "progressDetail": {"current": 5}}
    assert engine_that_says(cluster_with(), sent, {"status": "one: size: 9"}).push(name) == DIGEST
    with pytest.raises(StageError, match="docker push: denied"):
        engine_that_says(cluster_with(), sent, {"error": "denied"}).push(name)


@pytest.mark.parametrize(
    "line",
    [
        "RUN apt-get install -y libgl1",
        'ENV GREETING="a b"',
        "ENV OLD STYLE",
        "COPY --chown=7 root/ /",
        "COPY root/file /file",
        "COPY root/ /../",
        "USER 7",
        "FROM another",
    ],
)
def test_a_dockerfile_with_any_other_instruction_is_left_to_docker(line):
    plain = "FROM base\nCOPY root/ /opt/a/\nENV A=$A:/b\n"
    assert Instructions.of(plain).copies == [("root", "/opt/a/")]
    assert Instructions.of(plain + line) is None


def test_a_layer_depends_on_neither_times_nor_cores(tmp_path, monkeypatch):
    content, digests = random.Random(1).randbytes(1000) * (layers.BLOCK // 300), set()
    for cores, names in ((1, "ab"), (8, "ba")):
        monkeypatch.setattr(os, "cpu_count", lambda cores=cores: cores)
        (folder := tmp_path / names).mkdir()
        for name in names:
            (folder / name).write_bytes(content)
            os.utime(folder / name, (cores, cores))
        layer, _ = layers.compress(layers.tar_of(folder, "/opt/"), tmp_path)
        digests.add(layer.digest)
    with tarfile.open(layer.origin) as tar:
        assert (tar.getnames(), len(digests)) == (["opt", "opt/a", "opt/b"], 1)
        assert tar.extractfile("opt/b").read() == content


def test_plain_http_is_passed_on_to_docker_and_containerd(cluster_with):
    plain = cluster_with(registry="http://registry.invalid:5000/team")
    (hosts,) = trust_files(plain, for_containerd=True).values()
    assert next(iter(tomllib.loads(hosts)["host"])) == "http://registry.invalid:5000"
    assert docker_settings(plain) == {"insecure-registries": ["registry.invalid:5000"]}
    assert trust_files(cluster_with(), True) == docker_settings(cluster_with()) == {}


@pytest.mark.parametrize(
    ("status", "is_given", "outcome"),
    [(0, False, "passed"), (1, False, "error"), (1, True, "warning"), (-9, False, "warning")],
)
def test_only_an_import_that_passed_is_remembered(tmp_path, status, is_given, outcome):
    published, progress = Published("i", "one", ["python", "-c", "import x"], is_given), Progress()
    with pytest.raises(StageError, match="no libGL") if outcome == "error" else nullcontext():
        published.test_import(tmp_path, lambda _: (status, "no libGL"), progress)
    assert published.needs_test(tmp_path) == (outcome != "passed")
    assert bool(progress.warnings) == (outcome == "warning")
    assert replace(published, dependencies="two").needs_test(tmp_path)
