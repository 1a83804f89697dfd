"""The lab's passwords, keys and certificates. They are made anew for each lab."""

import secrets
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from trainops.lab import layout
from trainops.remote.ssh import write_private

FOLDER = layout.STATE / "secrets"
PASSWORDS = ("sudo", "registry", "maxcompute", "s3")
PEM = serialization.Encoding.PEM


def password(name: str) -> str:
    return (FOLDER / name).read_text()


def make() -> None:
    if FOLDER.exists():
        return
    draft = FOLDER.with_suffix(".draft")
    draft.mkdir(mode=0o700, exist_ok=True)
    for name in PASSWORDS:
        write_private(draft / name, f"{name}-{secrets.token_hex(12)}".encode())
    for name in ("ssh", *layout.HOSTS):
        key = ec.generate_private_key(ec.SECP256R1())
        write_private(draft / f"{name}.key", _private(key))
        as_ssh = (serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH)
        write_private(draft / f"{name}.pub", key.public_key().public_bytes(*as_ssh) + b"\n")
    _make_certificates(draft)
    draft.rename(FOLDER)


def _make_certificates(folder: Path) -> None:
    """A private CA, and one certificate from it that is good for every lab address."""
    ca_key, key = (ec.generate_private_key(ec.SECP256R1()) for _ in range(2))
    addresses = [x509.IPAddress(ip_address(a)) for a in (layout.GATEWAY, *layout.HOSTS.values())]
    signs = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
    for name, owner, extensions in (
        ("ca", ca_key, [x509.BasicConstraints(ca=True, path_length=0), signs]),
        ("server", key, [x509.SubjectAlternativeName(addresses)]),
    ):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=trainops lab ca"),
            subject_name=x509.Name.from_rfc4514_string(f"CN=trainops lab {name}"),
            public_key=owner.public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=datetime.now(UTC) - timedelta(days=1),
            not_valid_after=datetime.now(UTC) + timedelta(days=365),
        )
        for extension in extensions:
            builder = builder.add_extension(extension, critical=name == "ca")
        for identifier in (
            x509.SubjectKeyIdentifier.from_public_key(owner.public_key()),
            x509.AuthorityKeyIdentifier.from_issuer_public_key(ca_key.public_key()),
        ):
            builder = builder.add_extension(identifier, critical=False)
        write_private(
            folder / f"{name}.crt", builder.sign(ca_key, hashes.SHA256()).public_bytes(PEM)
        )
    write_private(folder / "server.key", _private(key))


def _private(key: ec.EllipticCurvePrivateKey) -> bytes:
    form = serialization.PrivateFormat.TraditionalOpenSSL
    return key.private_bytes(PEM, form, serialization.NoEncryption())
