import base64
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from tests.conftest import ROOT
from tests.integration.test_bundle_images import self_signed
from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.errors import InputError, StageError
from trainops.images import python_env, recipe
from trainops.images.builder import Builder
from trainops.images.engine import Engine
from trainops.images.registry import Registry, RegistryUnreachable

PASSWORD, TOKEN, DIGEST = "a-registry-password", "a-token", f"sha256:{'ab' * 32}"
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

    api = SimpleNamespace(build=stream, push=stream)
    return Engine(api, cluster, Registry(cluster), print)


def test_an_error_inside_a_build_stream_is_an_error_with_the_lines_before_it(cluster_with):
    said = ({"stream": "ImportError: libGL.so.1\n"}, {"error": "returned a non-zero code: 1"})
    with pytest.raises(StageError, match=r"non-zero code: 1\s+ImportError: libGL"):
        engine_that_says(cluster_with(), *said).build("image", None, "Dockerfile", None)


def test_a_push_gives_its_digest_unless_the_stream_ends_in_an_error(cluster_with):
    sent = {"id": "layer", "progressDetail": {"current": 5}}
    assert engine_that_says(cluster_with(), sent, {"aux": {"Digest": DIGEST}}).push("i") == DIGEST
    with pytest.raises(StageError, match="docker push: denied"):
        engine_that_says(cluster_with(), sent, {"error": "denied"}).push("i")


class StandInTokenRegistry(BaseHTTPRequestHandler):
    """Trades one login for a token, as ACR and Harbor do, and has the tags in `server.tags`."""

    def do_GET(self):
        login = f"Basic {base64.b64encode(f'ops:{PASSWORD}'.encode()).decode()}"
        given, tag = self.headers["Authorization"], self.path.rpartition("/manifests/")[2]
        if self.path == "/token?service=stand-in" and given == login:
            self.answer(200, {}, json.dumps({"token": TOKEN}).encode())
        elif given != f"Bearer {TOKEN}":
            realm = f"https://127.0.0.1:{self.server.server_port}/token"
            self.answer(401, {"WWW-Authenticate": f'Bearer realm="{realm}",service="stand-in"'})
        elif self.path == "/v2/" or tag in self.server.tags:
            self.answer(200, {"Docker-Content-Digest": DIGEST})
        else:
            self.answer(404, {})

    do_HEAD = do_GET

    def answer(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture
def served(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInTokenRegistry) as server:
        server.socket = self_signed(tmp_path).wrap_socket(server.socket, server_side=True)
        server.tags = {"present"}
        server.settings = {
            "registry": f"127.0.0.1:{server.server_port}/team",
            "registry_username": "ops",
            "registry_password": PASSWORD,
            "registry_ca": "ca.crt",
        }
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_login_is_traded_for_a_token_and_a_tag_for_its_digest(served, cluster_with):
    registry = Registry(cluster_with(**served.settings))
    registry.check_login()
    assert (registry.digest_of("present"), registry.digest_of("absent")) == (DIGEST, None)


def test_a_wrong_password_is_refused_and_not_shown(served, cluster_with):
    registry = Registry(cluster_with(**served.settings | {"registry_password": "mistyped"}))
    with pytest.raises(InputError, match="refused the login") as caught:
        registry.check_login()
    assert "mistyped" not in str(caught.value)


def test_a_registry_with_an_unknown_authority_is_not_trusted(served, cluster_with):
    with pytest.raises(RegistryUnreachable, match="trainops_registry_ca"):
        Registry(cluster_with(**served.settings | {"registry_ca": ""})).check_login()


def test_an_image_that_the_registry_has_needs_no_docker(served, cluster_with, job, tmp_path):
    made = builder(job, cluster_with(**served.settings, docker_host=f"unix://{tmp_path}/none"))
    served.tags.add(made.code.tag)
    assert made.publish() == f"{served.settings['registry']}/trainops@{DIGEST}"
    assert made.built == made.pushed == []
