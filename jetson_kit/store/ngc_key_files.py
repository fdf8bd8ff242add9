"""The two files that may hold an NGC key. A person may have written either, so neither is moved."""

import configparser
import os
from contextlib import suppress
from pathlib import Path

from jetson_kit.errors import AccessError, UsageError
from jetson_kit.formats import check_version
from jetson_kit.text import read_text
from jetson_kit.typed_files import parse_json

_UNSET = ("no-apikey", "no-org")  # As NGC's own tools write it.
_KEY_NAMES = ("key", "apikey", "api_key", "ngc_api_key")


def clean(text: str | None) -> str:
    """Without the spaces and quotes that come along when a value is pasted."""
    value = (text or "").strip(" \t\r\n\"'\ufeff\u00a0")
    return "" if value in _UNSET else value


def read_stored(path: Path) -> tuple[str, str]:
    """The key and org in the kit's own file, which may also hold the bare key."""
    if not os.path.lexists(path):
        return "", ""
    try:
        text = read_text(path).strip()
        fields = parse_json(text, str(path)) if text.startswith("{") else {"key": text}
    except UsageError as error:
        raise _unusable(path, error.message, *error.evidence) from None
    fields = {name.lower(): value for name, value in fields.items()}
    check_version(fields.get("version", 1), 1, path, alternative="remove that file")
    key, org = next((fields[name] for name in _KEY_NAMES if name in fields), ""), fields.get("org")
    if not isinstance(key, str) or len(clean(key).split()) != 1:
        raise _unusable(path, "It holds no key of one word.")
    return clean(key), clean(str(org or ""))


def _unusable(path: Path, *evidence: str) -> AccessError:
    return AccessError(
        f"The NGC key in {path} cannot be read.",
        evidence=evidence,
        next_step='write it as {"key": "nvapi-..."}',
        alternatives=[
            "remove that file, and jetson-cosmos setup asks for the key",
            "set NGC_API_KEY",
        ],
    )


def cli_config_file() -> Path:
    return Path(os.environ.get("NGC_CLI_HOME") or "~", ".ngc", "config").expanduser()


def read_cli_config() -> tuple[str, str]:
    """The key and org in the NGC CLI's file. `cli_config_problem` says why there is no key."""
    with suppress(UsageError):
        return _parse_cli_config(cli_config_file())
    return "", ""


def cli_config_problem() -> str | None:
    path = cli_config_file()
    if not os.path.lexists(path):
        return None
    try:
        key, _ = _parse_cli_config(path)
    except UsageError as error:
        return error.message
    return None if key else f"{path} has no line of the form: apikey = nvapi-..."


def _parse_cli_config(path: Path) -> tuple[str, str]:
    text = read_text(path, errors="replace")
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, allow_no_value=True, inline_comment_prefixes=("#", ";")
    )
    # It raises only after it has read every line that it understands.
    with suppress(configparser.Error):
        # Files written by hand may be indented, or lack the heading.
        parser.read_file(["[CURRENT]", *(line.strip() for line in text.splitlines())])
    for section in parser.sections():
        if key := clean(parser[section].get("apikey")):
            return key, clean(parser[section].get("org"))
    return "", clean(parser["CURRENT"].get("org"))
