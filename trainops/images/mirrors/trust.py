"""Private CAs. Each downloader reads another variable, so all are given one file with them all."""

import hashlib
import os
import re
import ssl
from pathlib import Path

from trainops import paths
from trainops.config.bundle import drafting
from trainops.errors import InputError
from trainops.images.mirrors import condarc, pip_conf

VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
SYSTEM_STORES = (
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
)
CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----")


def variables() -> dict[str, str]:
    file = ca_file()
    return dict.fromkeys((*VARIABLES, "PIP_CERT"), str(file)) if file else {}


def context() -> ssl.SSLContext:
    tls = ssl.create_default_context()
    # Python 3.13 sets it, and then refuses a CA with no key usage, as many private ones are made.
    tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if file := ca_file():
        tls.load_verify_locations(file)
    return tls


def ca_file() -> Path | None:
    """The system's store and every CA that a setting names. None if there is neither."""
    named = {name: os.environ.get(name) for name in VARIABLES}
    named |= {"pip's cert": pip_conf.settings().get("cert"), "ssl_verify": condarc.read().ca}
    stores = (*SYSTEM_STORES, ssl.get_default_verify_paths().openssl_cafile)
    found = next(filter(None, (_certificates(Path(store)) for store in stores)), [])
    for setting, name in named.items():
        own = _certificates(Path(name).expanduser()) if name else []
        if name and not own:
            remedy = "Name a PEM file that holds the CA, or unset it."
            raise InputError.at(setting, f"there is no certificate in {name}", remedy)
        found += own
    if not found:
        return None
    content = b"\n".join(dict.fromkeys(found)) + b"\n"
    file = paths.cache() / "trust" / f"{hashlib.sha256(content).hexdigest()[:24]}.pem"
    if not file.exists():
        with drafting(file, file.parent) as draft:
            draft.write_bytes(content)
    return file


def _certificates(place: Path) -> list[bytes]:
    """The certificates in a file or folder, without any private key that is beside them."""
    files = sorted(place.iterdir()) if place.is_dir() else [place]
    readable = (file for file in files if file.is_file() and os.access(file, os.R_OK))
    return [each for file in readable for each in CERTIFICATE.findall(file.read_bytes())]
