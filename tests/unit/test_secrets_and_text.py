import base64
import io
import tarfile
from types import SimpleNamespace
from urllib.parse import quote, quote_plus

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.conftest import ROOT
from trainops.checks.files import check_job
from trainops.checks.secrets import check_secret_arguments
from trainops.cli.printable import printable
from trainops.config.job import load_job
from trainops.errors import InputError
from trainops.remote import archives
from trainops.runs.store import parse
from trainops_supervisor import manifest, masking

SECRET = "k3y/with+signs=and?>more~"


@given(st.binary(max_size=9), st.binary(max_size=9), st.booleans())
def test_a_secret_is_hidden_wherever_it_lies_in_base64(before, after, is_urlsafe):
    encode = base64.urlsafe_b64encode if is_urlsafe else base64.b64encode
    text = encode(before + SECRET.encode() + after).decode()

    left = masking.hide(text, masking.forms([SECRET])).replace(masking.MASK, "")

    assert len(left) <= (len(before) + len(after)) * 4 / 3 + 5


@pytest.mark.parametrize("text", [quote(SECRET), quote_plus(SECRET), quote(SECRET, "").lower()])
def test_a_secret_is_hidden_in_a_url(text):
    assert masking.hide(f"?key={text}&", masking.forms([SECRET])) == "?key=[hidden]&"


def test_a_long_secret_is_hidden_in_wrapped_base64():
    text = base64.encodebytes(SECRET.encode() * 5).decode()
    assert set(masking.hide(text, masking.forms([SECRET * 5])).split()) == {"[hidden]"}


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("a\tb\n模型", "a\tb\n模型"),
        ("\x1b]0;TITLE\x07\x1b[2J\x9b2J\r", r"\x1b]0;TITLE\x07\x1b[2J\x9b2J\r"),
        ("\x1b[31mred\nplain", "\x1b[31mred\x1b[0m\nplain"),
        ("\x1b[A50%\b\b\b\x1b[K", "50%"),
        ("\udcd0.bin", r"\xd0.bin"),
    ],
)
def test_only_colour_reaches_the_terminal(text, shown):
    assert printable(text) == shown


def warnings(tmp_path, keys="", files=()):
    for name, text in {
        "job.yml": f"framework: command\nentry: x\noutputs: m\n{keys}",
        **dict(files),
    }.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    job, environment = load_job(tmp_path), SimpleNamespace(secrets=["hunter22"])
    return "\n".join(map(str, [*check_job(job), *check_secret_arguments(job, environment)]))


@pytest.mark.parametrize(
    "name",
    [
        *(".env.local", ".env.production", "id_rsa", ".aws/credentials", ".netrc"),
        *(".vault-password", ".ssh/config", ".kube/config", ".git-credentials", ".pypirc"),
        *(".ossutilconfig", "certs/server.pem", "odps_config.ini.bak"),
    ],
)
def test_a_credential_file_is_named_until_it_is_left_out(tmp_path, name):
    said = warnings(tmp_path, files={name: "FAKE"})
    assert name in said
    assert ".dockerignore" in said
    assert warnings(tmp_path, files={".dockerignore": name}) == ""


def test_what_only_looks_like_a_secret_gets_no_warning(tmp_path):
    files = {".env.example": "", "id_rsa.pub": "", "ca.pem": "-----BEGIN CERTIFICATE-----"}
    args = "args: {pad_token: PAD, tokenizer: bpe, use_auth_token: true, author: me, max_token: 9}"
    assert warnings(tmp_path, args, files) == ""


@pytest.mark.parametrize(
    "args",
    ["{pwd: hunter33}", "[--api-key, hunter33]", "{db: 'a://me:hunter33@b'}", "{k: hunter22}"],
)
def test_a_secret_argument_gets_a_warning_that_does_not_repeat_it(tmp_path, args):
    said = warnings(tmp_path, f"args: {args}")
    assert "looks like a secret" in said
    assert "hunter" not in said


def test_names_in_an_archive_from_a_host_stay_inside(tmp_path):
    links = {"a/best": "../model", "up": "..", "here": ".", "late": "next/..", "next": "."}
    links["here/out"] = ".."
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as tar:
        tar.addfile(tarfile.TarInfo("model"))
        for name, target in links.items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            tar.addfile(member)
        for name in ("../x", "late/x", f"{tmp_path}/x"):
            tar.addfile(tarfile.TarInfo(name))
    (target := tmp_path / "output").mkdir()

    archives.unpack(io.BytesIO(stream.getvalue()), target)

    assert list(tmp_path.iterdir()) == [target]
    assert sorted(path.name for path in target.iterdir()) == ["a", "here", "model", "next"]
    assert (target / "a/best").resolve() == target / "model"


def test_names_in_a_record_or_a_manifest_from_a_host_stay_inside(tmp_path):
    text = (ROOT / "tests/fixtures/format-1/runs/nightly/run.json").read_text()
    with pytest.raises(InputError, match="is damaged"):
        parse(text.replace('"id": "nightly"', '"id": "../../x"'), "run.json")
    for name, is_sound in (("a/b", True), ("../x", False), ("/x", False)):
        path = tmp_path / "manifest.json"
        path.write_text(f'{{"format": 1, "files": {{"{name}": {{"size": 1, "sha256": ""}}}}}}')
        assert bool(manifest.parse(path.read_bytes(), manifest.sha256(str(path)))) == is_sound
