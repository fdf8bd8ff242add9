import pytest

from jetson_kit.store.ngc_key import (
    NgcCredentials,
    credentials_file,
    find_credentials,
    save_credentials,
)
from tests.store.samples import write

CONFIG = (
    ";WARNING - machine generated\n\n[CURRENT]\napikey = k%1\nformat_type = ascii\norg = acme\n"
)


@pytest.mark.parametrize(
    "content",
    [
        CONFIG.encode(),
        CONFIG.replace("\n", "\r\n").encode("utf-8-sig"),
        CONFIG.encode("utf-16"),
        CONFIG.replace("CURRENT", "my key").encode(),
        b'apikey="k%1"\n    org: acme  # work',
    ],
)
def test_the_ngc_clis_file_as_people_have_it(home, user_folder, content):
    write(user_folder, {".ngc/config": content})
    assert find_credentials(home) == NgcCredentials("k%1", "acme")


@pytest.mark.parametrize("content", [b"", b"\0\xff[", b"[CURRENT]\napikey = no-apikey", b"= x"])
def test_a_file_without_a_key_gives_none(home, user_folder, content, monkeypatch):
    monkeypatch.setenv("NGC_API_KEY", " ")
    write(user_folder, {".ngc/config": content})
    assert find_credentials(home) is None


def test_variables_beat_the_stored_key_which_beats_the_ngc_clis(home, user_folder, monkeypatch):
    write(user_folder, {".ngc/config": CONFIG.encode()})
    save_credentials(home, NgcCredentials(" typed\n", "mine"))
    assert find_credentials(home) == NgcCredentials("typed", "mine")
    monkeypatch.setenv("NGC_CLI_API_KEY", "second")
    assert find_credentials(home) == NgcCredentials("second", "acme")
    monkeypatch.setenv("NGC_API_KEY", "first\r")
    monkeypatch.setenv("NGC_CLI_ORG", "other")
    assert find_credentials(home) == NgcCredentials("first", "other")
    assert find_credentials(home).origin == "NGC_API_KEY"


def test_the_key_stays_private(home):
    save_credentials(home, NgcCredentials("nvapi-secret"))
    assert credentials_file(home).stat().st_mode & 0o777 == 0o600
    assert "secret" not in repr(find_credentials(home))
