import base64
import gzip
import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ipaddress import ip_address

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from trainops.config.bundle import Bundle
from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.errors import InputError, StageError
from trainops.images.references import Reference
from trainops.provision import needs
from trainops.provision.platforms import Platform

PASSWORD = "a-registry-password"
OCI = "application/vnd.oci.image"


def tar_of(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            data = content if isinstance(content, bytes) else json.dumps(content).encode()
            member.size = len(data)
            tar.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def digest(data):
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


LAYER = tar_of({"hello": b"hello"})


def config_for(architecture):
    rootfs = {"type": "layers", "diff_ids": [digest(LAYER)]}
    return {"os": "linux", "architecture": architecture, "rootfs": rootfs}


def saved(tags=("team.invalid/tool:1",), architecture="amd64", count=1, layer="layer.tar"):
    """As Docker 25 saves an image: its own manifest, beside an OCI layout."""
    manifest = {"Config": "config.json", "RepoTags": tags, "Layers": [layer]}
    files = {"layer.tar": LAYER, "config.json": config_for(architecture)}
    return tar_of(files | {"manifest.json": [manifest] * count, "index.json": {}, "oci-layout": {}})


@pytest.fixture
def image_need(tmp_path):
    def of(source, name="tool", architecture="amd64", **settings):
        settings["trainops_images"] = {name: source}
        settings["trainops_kubernetes_image_repository"] = "site.invalid/k8s"
        groups = {"control_plane": {"hosts": {"cp": None}}}
        (tmp_path / "site.yml").write_text(
            json.dumps({"all": {"children": groups, "vars": settings}})
        )
        cluster = Cluster(load_environment(tmp_path / "site.yml"))
        wanted = needs.of_hosts(cluster, {"cp": Platform("debian", "12", architecture)})
        return next(need for need in wanted if need.path == needs.image_path(name, architecture))

    return of


@pytest.fixture
def bundle(tmp_path):
    return Bundle(tmp_path / "bundle")


def contents(bundle, need):
    with tarfile.open(bundle.folder / need.path, "r:") as tar:
        (manifest,) = json.load(tar.extractfile("manifest.json"))
        assert tar.extractfile(manifest["Layers"][0]).read() == LAYER
        return manifest["RepoTags"], json.load(tar.extractfile(manifest["Config"])), tar.getnames()


def test_a_gzipped_archive_keeps_only_the_name_that_kubeadm_expects(image_need, bundle, tmp_path):
    (tmp_path / "pause.tar.gz").write_bytes(gzip.compress(saved()))
    bundle.add(need := image_need("pause.tar.gz", "pause"))
    tags, _, names = contents(bundle, need)
    assert tags == ["site.invalid/k8s/pause:3.10.1"]
    assert not {"index.json", "oci-layout"} & set(names)


def test_an_archive_keeps_its_own_name_and_is_taken_again_on_change(image_need, bundle, tmp_path):
    (tmp_path / "tool.tar").write_bytes(saved())
    bundle.add(need := image_need("tool.tar"))
    assert bundle.about(need.path) == {"reference": "team.invalid/tool:1"}
    assert not bundle.wants(need)
    (tmp_path / "tool.tar").write_bytes(saved(["team.invalid/tool:2"]))
    assert bundle.wants(need)
    (tmp_path / "tool.tar").unlink()
    assert not bundle.wants(need)


REFUSED = {
    "for linux/arm64, and the hosts are linux/amd64": saved(architecture="arm64"),
    "holds 2 images": saved(count=2),
    "with no name": saved(None),
    "lacks the layer other.tar": saved(layer="other.tar"),
    "is an OCI archive": tar_of({"oci-layout": {}}),
    "is not an image archive": tar_of({"etc/hostname": b"a"}),
    "cut short": gzip.compress(saved())[:200],
}


@pytest.mark.parametrize("said", REFUSED)
def test_an_unfit_archive_is_refused(image_need, bundle, tmp_path, said):
    (tmp_path / "tool.tar").write_bytes(REFUSED[said])
    with pytest.raises(InputError, match=said):
        bundle.add(image_need("tool.tar"))


def test_a_short_name_is_completed_as_containerd_lists_it():
    assert Reference.parse("busybox").on_hosts.endswith("/library/busybox:latest")
    assert Reference.parse("nas:5000/busybox:1").on_hosts == "nas:5000/busybox:1"


class StandInRegistry(BaseHTTPRequestHandler):
    """Serves `server.objects` by the last part of the path, to one user."""

    def do_GET(self):
        login = base64.b64encode(f"ops:{PASSWORD}".encode()).decode()
        kind, body = self.server.objects.get(self.path.rpartition("/")[2], (None, b""))
        status = 200 if kind else 404
        if self.headers["Authorization"] != f"Basic {login}":
            status, kind, body = 401, None, b'{"errors": [{"code": "UNAUTHORIZED"}]}'
        self.send_response(status)
        self.send_header("WWW-Authenticate", 'Basic realm="stand-in"')
        self.send_header("Content-Type", kind or "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


def objects_of_an_image_for_both_architectures():
    objects = {}

    def put(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        objects[digest(data)] = (f"{OCI}.{kind}", data)
        return {"mediaType": f"{OCI}.{kind}", "digest": digest(data), "size": len(data)}

    manifests = []
    for architecture in ("amd64", "arm64"):
        config = put("config.v1+json", config_for(architecture))
        layers = [put("layer.v1.tar+gzip", gzip.compress(LAYER, mtime=0))]
        manifest = put("manifest.v1+json", {"schemaVersion": 2, "config": config, "layers": layers})
        manifests.append(manifest | {"platform": {"os": "linux", "architecture": architecture}})
    index = put("index.v1+json", {"schemaVersion": 2, "manifests": manifests})
    return objects | {"1": objects[index["digest"]]}


def self_signed(folder):
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    name = x509.Name.from_rfc4514_string("CN=stand-in")
    span = (now - timedelta(days=1), now + timedelta(days=1))
    loopback = x509.SubjectAlternativeName([x509.IPAddress(ip_address("127.0.0.1"))])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, *span)
    certificate = builder.add_extension(loopback, critical=False).sign(key, hashes.SHA256())
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    (folder / "ca.crt").write_bytes(certificate.public_bytes(pem))
    (folder / "key").write_bytes(key.private_bytes(pem, form, serialization.NoEncryption()))
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "ca.crt", folder / "key")
    return context


@pytest.fixture
def registry(tmp_path):
    """The settings of a registry on loopback, with TLS and a password."""
    with ThreadingHTTPServer(("127.0.0.1", 0), StandInRegistry) as server:
        server.objects = objects_of_an_image_for_both_architectures()
        server.socket = self_signed(tmp_path).wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield {
            "trainops_registry": f"127.0.0.1:{server.server_port}/team",
            "trainops_registry_username": "ops",
            "trainops_registry_password": PASSWORD,
            "trainops_registry_ca": "ca.crt",
        }
        server.shutdown()


@pytest.mark.parametrize(("architecture", "is_pinned"), [("amd64", False), ("arm64", True)])
def test_a_reference_is_pulled_for_the_hosts_with_no_password_in_a_command(
    image_need, bundle, registry, monkeypatch, architecture, is_pinned
):
    commands, run = [], subprocess.run
    monkeypatch.setattr(subprocess, "run", lambda c, **kw: commands.append(c) or run(c, **kw))
    name = f"{registry['trainops_registry']}/tool:1"
    index = objects_of_an_image_for_both_architectures()["1"][1]
    source = f"{name}@{digest(index)}" if is_pinned else name
    bundle.add(need := image_need(source, architecture=architecture, **registry))
    tags, config, _ = contents(bundle, need)
    assert (tags, config["architecture"]) == ([name], architecture)
    assert not bundle.wants(need)
    assert "docker://" in str(commands)
    assert PASSWORD not in str(commands)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"trainops_registry_password": "a-wrong-one"}, "password"),
        ({"trainops_registry_ca": ""}, "trainops_registry_ca"),
    ],
)
def test_a_wrong_password_and_an_unknown_ca_are_named(image_need, bundle, registry, change, said):
    with pytest.raises(StageError, match=said):
        bundle.add(image_need(f"{registry['trainops_registry']}/tool:1", **registry | change))


def test_a_ca_that_is_named_for_pip_serves_skopeo_too(
    image_need, bundle, registry, tmp_path, monkeypatch
):
    monkeypatch.setenv("PIP_CERT", str(tmp_path / "ca.crt"))
    name = f"{registry['trainops_registry']}/tool:1"
    bundle.add(need := image_need(name, **registry | {"trainops_registry_ca": ""}))
    assert contents(bundle, need)[0] == [name]
