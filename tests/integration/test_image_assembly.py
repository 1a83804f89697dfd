"""Images made with no Docker, and pushed to the real registry."""

import gzip
import io
import json
import os
import shutil
import ssl
import subprocess
import tarfile
from types import SimpleNamespace
from uuid import uuid4

import pytest

from tests import registry as real_registry
from tests.conftest import ROOT
from tests.integration.jobs import script_job
from tests.registry import PASSWORD
from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.config.job import load_job
from trainops.errors import InputError, StageError
from trainops.images import layers, oci, recipe, registry_session
from trainops.images.builder import Builder
from trainops.images.oci import Blob, Image
from trainops.images.registry import Registry, Repository
from trainops.images.registry_session import RegistryUnreachable


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with real_registry.started(tmp_path_factory.mktemp("registry")) as server:
        push_base(server, tmp_path_factory.mktemp("base"))
        yield server


def site(server, folder, **settings):
    """An environment with a new namespace, and no Docker."""
    settings = {
        "runner": "kubernetes",
        "kube_context": "unused",
        "registry": f"{server.host}/{uuid4().hex}",
        "registry_username": "ops",
        "registry_password": PASSWORD,
        "registry_ca": str(server.ca),
        "base_images": {"cpu": f"{server.host}/base/linux:1"},
        "docker_host": f"unix://{folder}/none",
        **settings,
    }
    variables = {f"trainops_{name}": value for name, value in settings.items()}
    (folder / "site.yml").write_text(json.dumps({"all": {"vars": variables}}))
    return Cluster(load_environment(folder / "site.yml"))


def push_base(server, folder, **settings):
    """An index, whose images have a layer that is not an archive: nothing may unpack it."""
    repository = Repository(Registry(site(server, folder, **settings)).session, "base/linux")
    entries = []
    for architecture in ("arm64", "amd64"):
        layer, diff_id = layers.compress([architecture.encode()], folder)
        platform = {"os": "linux", "architecture": architecture}
        config = platform | {"rootfs": {"type": "layers", "diff_ids": [diff_id]}}
        config["config"] = {"Env": ["PATH=/bin", "OWN=1"], "User": "7"}
        image = Image(Blob.of(oci.CONFIG, oci.as_json(config)), (layer,))
        for blob in (image.config_blob, layer):
            repository.put_blob(blob, lambda _: None)
        repository.put_manifest(architecture, image)
        entries.append(image.manifest().descriptor() | {"platform": platform})
    index = {"schemaVersion": 2, "mediaType": oci.INDEX, "manifests": entries}
    repository._put("1", Blob.of(oci.INDEX, oci.as_json(index)))


@pytest.fixture
def job(tmp_path, monkeypatch):
    """The example, with three small files in place of its Python."""

    def fill(_lock, _platform, _source, context):
        for name in ("large", "python", "packages"):
            (context / name).mkdir()
            (context / name / name).write_text(name)

    monkeypatch.setattr(recipe, "_fill_python", fill)
    monkeypatch.setenv("TRAINOPS_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    return shutil.copytree(ROOT / "jobs/easyrec", tmp_path / "ctr")


@pytest.fixture
def uploads(monkeypatch):
    """The digests whose bytes were sent. Once `most` have been, the user presses Ctrl-C."""
    sent, request = SimpleNamespace(digests=[], most=None), registry_session.Session.request

    def counting(session, method, path, *more):
        if method == "PUT" and "digest=sha256%3A" in path:
            if sent.most is not None and len(sent.digests) >= sent.most:
                raise KeyboardInterrupt
            sent.digests.append(f"sha256:{path[-64:]}")
        return request(session, method, path, *more)

    monkeypatch.setattr(registry_session.Session, "request", counting)
    return sent


def publish(job, cluster, *sets):
    with Builder(load_job(job, sets), cluster, None, lambda _: None) as builder:
        return read(cluster, builder.publish())


def read(cluster, reference):
    return Registry(cluster).image(reference.partition("@")[2], cluster.settings.trainops_platform)


def files_in(layer):
    with tarfile.open(fileobj=io.BytesIO(b"".join(layer.chunks()))) as tar:
        return {member.name: tar.extractfile(member).read() for member in tar if member.isfile()}


def digests(image):
    return [blob.digest for blob in (*image.layers, image.config_blob)]


def test_the_base_is_mounted_and_an_edit_sends_one_layer(registry, job, tmp_path, uploads):
    cluster = site(registry, tmp_path)
    first = publish(job, cluster)
    base, *own = first.layers
    assert base.digest not in uploads.digests
    assert [*files_in(own[0])] == ["opt/trainops/python/large"]
    assert first.config["config"] == {
        "Env": ["PATH=/opt/trainops/python/bin:/bin", "OWN=1", "LANG=C.UTF-8"],
        "User": "7",
    }
    plain = [oci.digest_of(gzip.decompress(b"".join(layer.chunks()))) for layer in first.layers]
    assert first.config["rootfs"]["diff_ids"] == plain

    uploads.digests.clear()
    (job / "features.py").write_text("WIDTH = 8")
    second = publish(job, cluster)
    assert sorted(uploads.digests) == sorted(digests(second)[-2:])
    assert files_in(second.layers[-1])["data/features.py"] == b"WIDTH = 8"


def test_an_interrupted_push_goes_on_from_the_layers_that_arrived(registry, job, tmp_path, uploads):
    cluster, uploads.most = site(registry, tmp_path), 2
    with pytest.raises(KeyboardInterrupt):
        publish(job, cluster)
    arrived, uploads.most = list(uploads.digests), None
    image = publish(job, cluster)
    assert len(arrived) >= 2
    assert len(uploads.digests) == len(set(uploads.digests))
    assert set(digests(image)[1:]) <= set(uploads.digests)


def test_a_base_from_another_registry_is_copied(registry, job, tmp_path, uploads, monkeypatch):
    (tmp_path / "other").mkdir()
    with real_registry.started(tmp_path / "other", https=False) as other:
        cluster = site(other, tmp_path, registry=f"http://{other.host}/team")
        log_in_with_a_helper(registry, tmp_path, monkeypatch)
        monkeypatch.setenv("SSL_CERT_FILE", str(registry.ca))
        image = publish(job, cluster, f"base_image={registry.host}/base/linux:1")
        assert image.layers[0].digest in uploads.digests


def test_plain_http_is_used_only_if_the_inventory_asks(job, tmp_path):
    with real_registry.started(tmp_path, https=False) as server:
        with pytest.raises(RegistryUnreachable, match="start trainops_registry with http://"):
            Registry(site(server, tmp_path)).check_login()
        push_base(server, tmp_path, registry=f"http://{server.host}/team")
        assert publish(job, site(server, tmp_path, registry=f"http://{server.host}/team")).layers


def test_a_registry_that_speaks_tls_may_be_written_with_http(registry, job, tmp_path):
    assert publish(job, site(registry, tmp_path, registry=f"http://{registry.host}/team")).layers


def log_in_with_a_helper(server, folder, monkeypatch):
    helper = folder / "docker-credential-site"
    helper.write_text(f"#!/bin/sh\necho '{json.dumps({'Username': 'ops', 'Secret': PASSWORD})}'")
    helper.chmod(0o755)
    (folder / "config.json").write_text(json.dumps({"credHelpers": {server.host: "site"}}))
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")


def test_with_no_login_in_the_inventory_dockers_helper_is_asked(
    registry, job, tmp_path, monkeypatch
):
    cluster = site(registry, tmp_path, registry_username="", registry_password="")
    with pytest.raises(InputError, match="refused the login"):
        Registry(cluster).check_login()
    log_in_with_a_helper(registry, tmp_path, monkeypatch)
    assert publish(job, cluster).layers


def test_a_wrong_password_is_refused_and_not_shown(registry, tmp_path):
    with pytest.raises(InputError, match="refused the login") as caught:
        Registry(site(registry, tmp_path, registry_password="mistyped")).check_login()
    assert "mistyped" not in str(caught.value)


def test_a_login_that_may_only_pull_is_told_so(registry, job, tmp_path):
    with pytest.raises(StageError, match=r"(?s)refused the push.*may push to it"):
        publish(job, site(registry, tmp_path, registry_username="reader"))


def test_an_unknown_authority_is_not_trusted(registry, tmp_path):
    with pytest.raises(RegistryUnreachable, match="trainops_registry_ca"):
        Registry(site(registry, tmp_path, registry_ca="")).check_login()


def test_harbors_authority_is_trusted_where_the_default_is_strict(registry, tmp_path, monkeypatch):
    def as_in_python_3_13(*arguments, usual=ssl.create_default_context, **options):
        context = usual(*arguments, **options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    strictly = ["openssl", "verify", "-x509_strict", "-CAfile", "ca.crt", "server.crt"]
    assert subprocess.run(strictly, cwd=registry.ca.parent, capture_output=True).returncode
    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    own = shutil.copy(registry.ca, tmp_path)
    assert Registry(site(registry, tmp_path, registry_ca=own)).digest_of("absent") is None


@pytest.mark.parametrize(
    ("tag", "said"),
    [("arm64", "for linux/arm64, and not for linux/amd64"), ("typo", "is not in its registry")],
)
def test_a_base_that_will_not_do_is_named(registry, job, tmp_path, tag, said):
    with pytest.raises(InputError, match=said):
        publish(job, site(registry, tmp_path), f"base_image={registry.host}/base/linux:{tag}")


def test_a_dockerfile_of_the_jobs_own_asks_for_docker(registry, job, tmp_path):
    (job / "Dockerfile").write_text("FROM mine\n")
    with pytest.raises(InputError, match="no Docker engine answers, and this image needs one"):
        publish(job, site(registry, tmp_path), "dockerfile=Dockerfile")


def test_build_leaves_a_layout_from_which_push_goes_on(registry, job, tmp_path):
    cluster = site(registry, tmp_path)
    with Builder(load_job(job), cluster, None, print) as builder:
        builder.build()
        built = builder.layout.image(builder.code.tag, "linux/amd64")
        assert builder.in_registry(builder.dependencies) is None
    blobs = list((builder.layout.folder / "blobs/sha256").iterdir())
    assert all(oci.digest_of(path.read_bytes()).endswith(path.name) for path in blobs)
    assert {digest[7:] for digest in digests(built)} <= {path.name for path in blobs}
    with Builder(load_job(job), cluster, None, print) as builder:
        assert digests(read(cluster, builder.publish())) == digests(built)
        assert builder.dependencies.tag not in builder.built


@pytest.mark.slow
def test_colleagues_get_the_same_digest(registry, cli):
    images = []
    for name, umask in (("one", 0o022), ("an other", 0o077)):
        job = script_job(cli, "save()", f"{name}/job", requirements="requirements.txt")
        (job / "requirements.txt").write_text("six==1.16.0\ntermcolor==1.1.0\n")
        if images:
            shutil.copy(cli.folder / "one/job/job.lock", job)
        else:
            cli("lock", "--job", job)
        site(registry, job.parent)
        cli.env |= {"TRAINOPS_CACHE": str(job.parent / "cache"), "TZ": f"UTC+{len(images)}"}
        words = ("push", "--env", job.parent / "site.yml", "--job", job, "--json")
        stdout, stderr = cli.start(*words, umask=umask).communicate()
        assert stdout, stderr
        images.append(json.loads(stdout)["image"].partition("@")[2])
    assert images[0] == images[1]


@pytest.mark.slow
def test_an_arm64_image_is_made_with_no_emulator(registry, cli):
    job = script_job(cli, "save()", requirements="requirements.txt")
    (job / "requirements.txt").write_text("markupsafe==2.1.5\n")
    cluster = site(registry, cli.folder, platform="linux/arm64")
    image = read(cluster, cli.json("push", "--env", cli.folder / "site.yml", "--job", job)["image"])
    files = {name: data for layer in image.layers[1:] for name, data in files_in(layer).items()}
    machines = {name: data[18] for name, data in files.items() if data.startswith(b"\x7fELF")}
    assert image.config["architecture"] == "arm64"
    assert any("markupsafe" in name for name in machines)
    assert set(machines.values()) == {183}  # EM_AARCH64
