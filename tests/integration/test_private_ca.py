"""A CA with no key usage, as Harbor's guide makes one. Python 3.13 refuses it by default."""

import json
import ssl
import subprocess
from urllib.error import URLError
from urllib.request import HTTPSHandler, ProxyHandler, build_opener

import pytest

from tests.conftest import ROOT
from tests.minio import make_certificates
from tests.mirrors import serving
from trainops.images.mirrors import trust
from trainops_supervisor import webhook

STORE = """
import sys
from trainops_store import account, address, transfer
ours = account.Account(sys.argv[1], "", "id", "secret", ca=open(sys.argv[2]).read())
print(transfer.is_object(ours, address.parse("s3://models/a")))
"""
WEBHOOK = "from trainops_supervisor import webhook; print(webhook.call({}))"


@pytest.fixture
def server(tmp_path):
    make_certificates(tmp_path, has_key_usage=False)
    (tmp_path / "served/models").mkdir(parents=True)
    (tmp_path / "served/models/a").write_text("weights")
    with serving(tmp_path / "served", tmp_path / "certs") as server:
        yield server


@pytest.fixture
def python(python_with):
    def python(*words, **variables):
        env = {"PYTHONPATH": str(ROOT / "runtime"), "no_proxy": "127.0.0.1", **variables}
        command = [python_with("3.13"), "-BS", "-c", *words]
        done = subprocess.run(command, env=env, capture_output=True, text=True)
        return done.stdout + done.stderr

    return python


def test_the_store_trusts_it_and_no_other(server, python, tmp_path):
    assert python(STORE, server.url, tmp_path / "ca.crt") == "True\n"

    (other := tmp_path / "other").mkdir()
    make_certificates(other, has_key_usage=False)
    assert "its certificate is not trusted" in python(STORE, server.url, other / "ca.crt")


def test_the_webhook_trusts_it(server, python, tmp_path):
    (tmp_path / webhook.FILE).write_text(json.dumps({"url": server.url}))
    variables = {webhook.SECRETS_VARIABLE: str(tmp_path), "SSL_CERT_FILE": str(tmp_path / "ca.crt")}

    assert "HTTP Error 501" in python(WEBHOOK, **variables)  # The server takes no POST.


def test_downloads_trust_it_once_it_is_named(server, tmp_path, monkeypatch):
    def as_in_python_3_13(usual=ssl.create_default_context):
        context = usual()
        context.verify_flags |= ssl.VERIFY_X509_STRICT | ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    def download():
        opener = build_opener(ProxyHandler({}), HTTPSHandler(context=trust.context()))
        with opener.open(f"{server.url}/models/a") as response:
            return response.read()

    monkeypatch.setattr(ssl, "create_default_context", as_in_python_3_13)
    monkeypatch.setenv("TRAINOPS_CACHE", str(tmp_path / "cache"))
    with pytest.raises(URLError, match="CERTIFICATE_VERIFY_FAILED"):
        download()

    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.crt"))

    assert download() == b"weights"
