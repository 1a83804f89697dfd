import pytest

from common_io import config
from common_io.exception import ConfigError

ACCOUNT = config.Account("id1", "s3cr#t%=", "http://odps.example/api")
PLAIN = "access_id=id1\naccess_key=s3cr#t%=\nend_point=http://odps.example/api\n"
SAVED_AS = {
    "plain": PLAIN.encode(),
    "section": ("[odps]\nproject_name=demo\n" + PLAIN).encode(),
    "bom and crlf": PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": PLAIN.encode("utf-16"),
    "utf-16 without bom": PLAIN.encode("utf-16-be"),
    "gbk comments": ("# 访问密钥\n;access_key=old\n" + PLAIN.replace("\n", " # 注\n")).encode(
        "gbk"
    ),
    "spaces, quotes and case": (
        b" ACCESS_ID = \"id1\"\nAccess_Key\t= 's3cr#t%='  \nendpoint: http://odps.example/api"
    ),
}


@pytest.mark.parametrize("data", SAVED_AS.values(), ids=list(SAVED_AS))
def test_the_file_is_read_however_it_was_saved(tmp_path, data):
    (tmp_path / "odps.ini").write_bytes(data)
    assert config.load(tmp_path / "odps.ini") == ACCOUNT


def test_the_rendered_file_has_no_header_and_reads_back(tmp_path):
    assert config.render(ACCOUNT) == PLAIN
    account = ACCOUNT._replace(tunnel_endpoint="http://dt.example")
    (tmp_path / "odps.ini").write_text(config.render(account))
    assert config.load(tmp_path / "odps.ini") == account


def test_the_variable_is_tried_before_the_home_folder(tmp_path, monkeypatch):
    (tmp_path / ".odps_config.ini").write_text(PLAIN)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("ODPS_CONFIG_FILE_PATH", raising=False)
    assert config.load() == ACCOUNT
    monkeypatch.setenv("ODPS_CONFIG_FILE_PATH", str(tmp_path / "gone.ini"))
    with pytest.raises(ConfigError, match=r"gone\.ini: cannot be read: No such file"):
        config.load()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (PLAIN.replace("access_key=", ""), "odps.ini: no value for access_key"),
        (PLAIN + "access_key=s3cr-2\n", "odps.ini:4: access_key is set twice"),
        (PLAIN.replace("id1", "<your id>"), "odps.ini:1: access_id is still a placeholder"),
        (PLAIN.replace("%=", " x"), "odps.ini:2: access_key holds a space"),
        (PLAIN.replace("http://", ""), "odps.ini:3: end_point is not a URL"),
    ],
)
def test_a_mistake_is_named_without_showing_the_key(tmp_path, text, message):
    (tmp_path / "odps.ini").write_text(text)
    with pytest.raises(ConfigError) as failure:
        config.load(tmp_path / "odps.ini")
    assert message in str(failure.value)
    assert "s3cr" not in str(failure.value)


def test_printing_an_account_does_not_show_the_key():
    assert "s3cr" not in f"{ACCOUNT} {ACCOUNT!r} {[ACCOUNT]}"
