"""Mirrors, proxies and private CAs, set the usual way. Every server here is on loopback."""

import os
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement

from tests import mirrors
from tests.minio import make_certificates
from tests.mirrors import LOGIN, PASSWORD, put
from trainops.config.cluster import Cluster
from trainops.config.environment import load_environment
from trainops.config.settings import PinnedFile
from trainops.errors import InputError, StageError
from trainops.images import conda, wheels
from trainops.images.mirrors import condarc, pip_conf, trust
from trainops.lab import parts
from trainops.provision import apt, pinned

NOBODY = "http://127.0.0.1:9"
needs_apt = pytest.mark.skipif(not shutil.which("apt-get"), reason="needs apt-get")


@pytest.fixture(scope="module")
def content(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mirror")
    make_certificates(folder)
    mirrors.fill_pip(folder)
    mirrors.fill_conda(folder)
    if shutil.which("dpkg-deb"):
        mirrors.fill_apt(folder)
    return folder


@pytest.fixture
def site(content, tmp_path, monkeypatch):
    """A machine with no settings. `set` gives it variables, and files under its home."""
    for name in list(os.environ):
        is_setting = name.startswith(("PIP_", "UV_", "CONDA", "MAMBA", "XDG_", "SSL_"))
        if is_setting or name in trust.VARIABLES or name.lower().endswith("_proxy"):
            monkeypatch.delenv(name)
    for name in ("HOME", "XDG_CONFIG_DIRS", "TRAINOPS_CACHE"):
        monkeypatch.setenv(name, str(tmp_path))
    monkeypatch.setenv("UV_HTTP_RETRIES", "0")
    with (
        mirrors.serving(content) as plain,
        mirrors.serving(content, content / "certs", wants_login=True) as private,
        mirrors.serving(content, content / "certs") as secure,
    ):
        words = {
            "plain": plain.url,
            "secure": secure.url,
            "private": private.url.replace("//", f"//{LOGIN}@"),
            "wrong": private.url.replace("//", f"//team:not-{PASSWORD}@"),
            "nobody": NOBODY,
            "ca": content / "ca.crt",
            "folder": content,
            "home": tmp_path,
        }

        def set_all(settings):
            for name, text in settings.items():
                if "." in name:
                    put(tmp_path / name, text.format(**words))
                else:
                    monkeypatch.setenv(name, text.format(**words))

        yield SimpleNamespace(set=set_all, plain=plain, secure=secure, private=private)


def fetch_wheel(folder):
    """uv resolves and pip downloads, so both must find the mirror."""
    version = f"3.{sys.version_info.minor}"
    wheels.fetch([Requirement("mirrored")], version, "none", "x86_64", folder / "packages.zip")
    return zipfile.ZipFile(folder / "packages.zip").namelist()


PIP = {
    "pip.conf with a login and a CA": {
        ".config/pip/pip.conf": "[global]\nindex_url = {private}/simple\ncert = {ca}"
    },
    "PIP_CONFIG_FILE and its proxy": {
        "PIP_CONFIG_FILE": "{home}/own.conf",
        "own.conf": "[install]\nindex-url = http://127.0.0.1:9/simple\nproxy = {plain}",
    },
    "an extra index": {"PIP_INDEX_URL": "{plain}/empty", "PIP_EXTRA_INDEX_URL": "{plain}/simple"},
    "find-links alone": {"PIP_NO_INDEX": "1", "PIP_FIND_LINKS": "/gone {folder}/simple/mirrored"},
    "uv's named index": {
        "PIP_INDEX_URL": "{nobody}",
        "UV_DEFAULT_INDEX": "team={private}/simple",
        "REQUESTS_CA_BUNDLE": "{ca}",
    },
    "HTTP_PROXY": {"UV_INDEX_URL": "{nobody}/simple", "HTTP_PROXY": "{plain}"},
    "NO_PROXY": {
        "PIP_INDEX_URL": "{secure}/simple",
        "SSL_CERT_FILE": "{ca}",
        "HTTPS_PROXY": "{nobody}",
        "NO_PROXY": "127.0.0.1",
    },
    "a trusted host": {"PIP_INDEX_URL": "{secure}/simple", "PIP_TRUSTED_HOST": "127.0.0.1"},
}


@pytest.mark.parametrize("settings", PIP.values(), ids=PIP)
def test_wheels_come_from_the_mirror(site, settings, tmp_path):
    site.set(settings)
    assert "mirrored.py" in fetch_wheel(tmp_path)


CONDA = {
    "channel_alias with a login and a CA": {
        ".condarc": "channel_alias: {private}\nssl_verify: {ca}"
    },
    "custom_channels": {
        ".condarc": "channel_alias: {nobody}",
        "CONDARC": "{home}/own.yml",
        "own.yml": "custom_channels:\n  conda-forge: {secure}\nssl_verify: false",
    },
    "the second mirrored channel": {
        ".mambarc": "mirrored_channels:\n  conda-forge: [{plain}/empty, {plain}/conda-forge]"
    },
    "an address in channels": {".condarc": "channels: [defaults, 'file://{folder}/conda-forge/']"},
    "proxy_servers": {".condarc": "channel_alias: {nobody}\nproxy_servers:\n  http: {plain}"},
    "HTTP_PROXY": {"CONDA_CHANNEL_ALIAS": "{nobody}", "HTTP_PROXY": "{plain}"},
    "NO_PROXY": {
        "CONDA_CHANNEL_ALIAS": "{secure}",
        "PIP_CERT": "{ca}",
        "HTTPS_PROXY": "{nobody}",
        "NO_PROXY": "127.0.0.1",
    },
}


@pytest.mark.parametrize("settings", CONDA.values(), ids=CONDA)
def test_conda_packages_come_from_the_mirror(site, settings, tmp_path):
    site.set(settings)
    packages = conda.solve(["mirrored"], "linux-64")
    conda.install(packages, tmp_path / "prefix")
    conda.download(packages, tmp_path / "files")
    assert (tmp_path / "prefix/here").read_text() == "yes"
    assert (tmp_path / "files/linux-64" / mirrors.CONDA).exists()
    assert PASSWORD not in next(tmp_path.glob("prefix/conda-meta/*.json")).read_text()
    assert not subprocess.run(["printenv", "SSL_CERT_FILE"], capture_output=True).stdout


def fetch_deb(folder):
    return apt.download(["mirrored"], apt.machine_sources("bookworm"), "amd64", folder / "debs")


def apt_settings(sources, name="sources.list", more=""):
    """In place of all that is in /etc/apt."""
    config = f'Dir::Etc "{{home}}/apt";\nAcquire::Retries::Delay "false";\n{more}'
    return {"APT_CONFIG": "{home}/apt.conf", "apt.conf": config, f"apt/{name}": sources}


STANZAS = (
    "# A comment.\n\nTypes: deb\nURIs: {nobody}\nSuites: other\nComponents: main\n\n"
    "Types: deb\n# Another.\nURIs: {private}\nSuites: bookworm\nComponents: main\nTrusted: yes\n"
)
APT = {
    "a login and a CA": apt_settings(STANZAS, "sources.list.d/site.sources")
    | {"SSL_CERT_FILE": "{ca}"},
    "Acquire::http::Proxy": apt_settings(
        "# A comment.\ndeb [trusted=yes] {nobody} bookworm main\n",
        more='Acquire::http::Proxy "{plain}";\n',
    ),
    "http_proxy": apt_settings("deb [ trusted=yes ] {nobody}/ bookworm main\n")
    | {"http_proxy": "{plain}"},
}


@needs_apt
@pytest.mark.parametrize("settings", APT.values(), ids=APT)
def test_debs_come_from_the_machines_own_sources(site, settings, tmp_path):
    site.set(settings)
    assert [deb.name for deb in fetch_deb(tmp_path)] == [mirrors.DEB]


@needs_apt
def test_a_key_inside_a_source_is_kept(site, tmp_path):
    key = "Signed-By:\n -----BEGIN PGP PUBLIC KEY BLOCK-----\n .\n abcd\n"
    site.set(apt_settings(STANZAS.replace("Trusted: yes\n", key), "sources.list.d/site.sources"))
    [source] = apt.machine_sources("bookworm")
    [file] = tmp_path.glob("trust/*.asc")
    assert source.startswith(f"deb [signed-by={file}] ")
    assert file.read_text() == "-----BEGIN PGP PUBLIC KEY BLOCK-----\n\nabcd\n"


def fetch_file(folder, address, content):
    put(folder / "site.yml", "all: {}")
    digest = put(folder / "copy", (content / "ca.crt").read_bytes())
    file = PinnedFile(source=f"{address}/ca.crt", sha256=digest)
    return pinned.obtain(Cluster(load_environment(folder / "site.yml")), file)


def test_a_file_comes_through_the_proxy(site, content, tmp_path):
    site.set({"HTTP_PROXY": "{plain}"})
    fetch_file(tmp_path, NOBODY, content)
    assert site.plain.asked == [f"{NOBODY}/ca.crt"]


def test_a_private_ca_is_trusted_only_once_it_is_in_the_system_store(
    site, content, tmp_path, monkeypatch
):
    site.set({"PIP_INDEX_URL": "{secure}/simple", "CONDA_CHANNEL_ALIAS": "{secure}"})
    downloads = (
        lambda: fetch_file(tmp_path, site.secure.url, content),
        lambda: fetch_wheel(tmp_path),
        lambda: conda.solve(["mirrored"], "linux-64"),
    )
    for download in downloads:
        with pytest.raises(StageError, match=r"(?i)certificate"):
            download()
    monkeypatch.setattr(trust, "SYSTEM_STORES", [content / "ca.crt"])
    assert all(download() for download in downloads)


@pytest.mark.parametrize(
    "download",
    [
        fetch_wheel,
        lambda _: conda.solve(["mirrored"], "linux-64"),
        pytest.param(fetch_deb, marks=needs_apt),
    ],
)
def test_a_refused_password_is_not_shown(site, download, tmp_path):
    site.set(apt_settings("deb [trusted=yes] {wrong} bookworm main\n"))
    site.set({"PIP_INDEX_URL": "{wrong}/simple", "CONDA_CHANNEL_ALIAS": f"{{wrong}}/t/{PASSWORD}"})
    site.set({"SSL_CERT_FILE": "{ca}"})
    with pytest.raises((StageError, InputError), match=r"401|credentials") as caught:
        download(tmp_path)
    assert PASSWORD not in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "read", "problem"),
    [
        ({".pip/pip.conf": "index-url = {private}"}, pip_conf.settings, "is not a pip.conf"),
        ({".condarc": "channel_alias: [{private}"}, condarc.read, "is not a .condarc"),
        ({".condarc": "custom_channels: {private}"}, condarc.read, "is not a .condarc"),
        ({"PIP_CERT": "/gone.pem"}, trust.ca_file, "no certificate in /gone.pem"),
    ],
)
def test_a_broken_setting_is_named(site, settings, read, problem):
    site.set(settings)
    with pytest.raises(InputError, match=problem) as caught:
        read()
    assert PASSWORD not in str(caught.value)


@pytest.mark.skipif(not shutil.which("mmdebstrap") or os.geteuid(), reason="needs mmdebstrap, root")
@pytest.mark.parametrize("settings", APT.values(), ids=APT)
def test_the_labs_root_file_system_comes_from_them_too(site, settings):
    site.set(settings)
    with pytest.raises(StageError):  # One package makes no Debian.
        parts.root_file_system("small", ["mirrored"])
    assert mirrors.DEB in str(site.plain.asked + site.private.asked)
