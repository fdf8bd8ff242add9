"""One reader of text and one of durations serve every file and flag."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.errors import UsageError
from jetson_kit.host import keys
from jetson_kit.host.home import Home
from jetson_kit.prepare.known_secrets import known_secrets
from jetson_kit.tomlfile import read_toml
from jetson_kit.units import parse_seconds


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_settings_and_keys_are_read_as_editors_save_them(tmp_path, encoding):
    (tmp_path / "a.toml").write_text('name = "Tür"\r\n', encoding)
    assert read_toml(tmp_path / "a.toml") == {"name": "Tür"}
    home = Home.current()
    keys.key_file(home).write_text("open-sesame\r\n", encoding)
    assert keys.stored_key(home) == "open-sesame"
    assert "open-sesame" in known_secrets(home)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"a = " + b"[" * 5000 + b"]" * 5000, "nested too deeply"),
        (b"a = " + b"{b = " * 5000 + b"1" + b"}" * 5000, "nested too deeply"),
        (b"a = " + b"9" * 5000, "too many digits"),
        ('a = "Tür"'.encode("cp1252"), "not UTF-8"),
    ],
    ids=["lists", "tables", "digits", "cp1252"],
)
def test_unreadable_toml_gets_its_cause(tmp_path, content, cause):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UsageError, match=cause):
        read_toml(tmp_path / "a.toml")


@pytest.mark.parametrize(
    ("typed", "seconds"),
    [
        *(("1:30", 90), ("2m", 120), ("1:05.5", 65.5), ("01:02:03", 3723), ("90:00", 5400)),
        *(("1,5", 1.5), ("0,250", 0.25), ("00:00:01,500", 1.5), ("1h 30m", 5400), ("7 s", 7)),
    ],
)
def test_a_duration(typed, seconds):
    assert parse_seconds(typed) == seconds


@pytest.mark.parametrize("typed", ["1:75", "1:75:00", "1h30", "1,500", "-3", "1:2:3:4", "", True])
def test_an_unclear_duration_is_refused(typed):
    with pytest.raises(ValueError, match="write seconds"):
        parse_seconds(typed)


@given(st.integers(0, 99), st.integers(0, 59), st.integers(0, 59))
def test_both_spellings_of_a_duration_agree(h, m, s):
    assert parse_seconds(f"{h}:{m:02}:{s:02}") == parse_seconds(f"{h}h {m}m {s}s")
