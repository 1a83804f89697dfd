"""A mirror and a proxy on loopback, with one small package of each kind."""

import base64
import hashlib
import io
import json
import ssl
import subprocess
import tarfile
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from trainops.images import wheel_files

LOGIN, PASSWORD = "team:s3cret%40pass", "s3cret"
WHEEL, CONDA, DEB = "mirrored-1-py3-none-any.whl", "mirrored-1-0.tar.bz2", "mirrored_1_all.deb"


class Handler(SimpleHTTPRequestHandler):
    """As a proxy it answers for any host itself, and so contacts none."""

    def send_head(self):
        self.server.asked.append(self.path)
        self.path = urlsplit(self.path).path
        basic = f"Basic {base64.b64encode(b'team:s3cret@pass').decode()}"
        if self.server.wants_login and self.headers["Authorization"] != basic:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="mirror"')
            self.send_header("Content-Length", "0")
            self.end_headers()
            return None
        return super().send_head()

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, certs=None, wants_login=False):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        if certs:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(certs / "public.crt", certs / "private.key")
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.asked, server.wants_login = [], wants_login
        server.url = f"{'https' if certs else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


def put(file, content):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return hashlib.sha256(file.read_bytes()).hexdigest()


def fill_pip(folder):
    files = {
        "mirrored.py": b"",
        "mirrored-1.dist-info/METADATA": b"Metadata-Version: 2.1\nName: mirrored\nVersion: 1\n",
        "mirrored-1.dist-info/WHEEL": b"Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
    }
    put(folder / "simple/mirrored" / WHEEL, wheel_files.pack("mirrored-1", files))
    (folder / "empty").mkdir()


def fill_conda(folder):
    about = {"name": "mirrored", "version": "1", "build": "0", "build_number": 0, "depends": []}
    files = {"info/index.json": json.dumps(about), "info/files": "here\n", "here": "yes"}
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:bz2") as tar:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            tar.addfile(member, io.BytesIO(text.encode()))
    digest = put(folder / "conda-forge/linux-64" / CONDA, content.getvalue())
    listed = {CONDA: about | {"subdir": "linux-64", "sha256": digest}}
    for subdir, packages in (("linux-64", listed), ("noarch", {})):
        index = {"info": {"subdir": subdir}, "packages": packages}
        put(folder / "conda-forge" / subdir / "repodata.json", json.dumps(index))


def fill_apt(folder):
    control = "Package: mirrored\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n"
    put(folder / "source/DEBIAN/control", control)
    (folder / "source/DEBIAN").chmod(0o755)
    deb = folder / DEB
    subprocess.run(["dpkg-deb", "--build", folder / "source", deb], check=True, capture_output=True)
    digest = hashlib.sha256(deb.read_bytes()).hexdigest()
    stanza = f"{control}Filename: {DEB}\nSize: {deb.stat().st_size}\nSHA256: {digest}\n"
    for architecture in ("amd64", "all"):
        put(folder / f"dists/bookworm/main/binary-{architecture}/Packages", stanza)
