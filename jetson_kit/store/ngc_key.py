"""The user's NGC key, wherever they keep it."""

import configparser
import os
from dataclasses import dataclass, field
from pathlib import Path

from jetson_kit.errors import AccessError
from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.home import Home

KEY_PAGE = "https://org.ngc.nvidia.com/setup/api-keys"
_VARIABLES = ("NGC_API_KEY", "NGC_CLI_API_KEY")
_UNSET = ("no-apikey", "no-org")  # As NGC's own tools write it.


class MissingKeyError(AccessError):
    """No NGC key was found."""


class MissingOrgError(AccessError):
    """A legacy key came without its org."""


class BadKeyError(AccessError):
    """NGC does not know this key, or its org."""


@dataclass(frozen=True)
class NgcCredentials:
    key: str = field(repr=False)
    org: str | None = None
    origin: str = field(default="the prompt", compare=False)
    """Where the key was found, for messages."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "key", _clean(self.key))
        object.__setattr__(self, "org", _clean(self.org) or None)

    @property
    def is_legacy(self) -> bool:
        """A legacy key needs its org. Personal keys and tokens name their own."""
        is_token = self.key.startswith("ey") and self.key.count(".") == 2
        return not (self.key.startswith("nvapi-") or is_token)


@dataclass(frozen=True)
class _Stored:
    key: str
    org: str | None = None


def credentials_file(home: Home) -> Path:
    return home.config / "ngc_key.json"


def find_credentials(home: Home) -> NgcCredentials | None:
    """From the environment, else the stored key, else the NGC CLI's configuration.

    The stored key comes before the CLI's, as it may have been typed to replace that one.
    """
    org = _clean(os.environ.get("NGC_CLI_ORG"))
    cli_file = Path(os.environ.get("NGC_CLI_HOME") or "~", ".ngc", "config").expanduser()
    cli_key, cli_org = _read_cli_config(cli_file)
    stored = read_record(credentials_file(home), _Stored)
    for variable in _VARIABLES:
        if key := _clean(os.environ.get(variable)):
            stored_org = stored.org if stored and stored.key == key else None
            return NgcCredentials(key, org or stored_org or cli_org, variable)
    if stored and _clean(stored.key):
        return NgcCredentials(stored.key, org or stored.org, str(credentials_file(home)))
    return NgcCredentials(cli_key, org or cli_org, str(cli_file)) if cli_key else None


def save_credentials(home: Home, credentials: NgcCredentials) -> None:
    write_record(credentials_file(home), _Stored(credentials.key, credentials.org), mode=0o600)


def _clean(text: str | None) -> str:
    """Without the spaces and quotes that come along when a value is pasted."""
    value = (text or "").strip(" \t\r\n\"'\ufeff\u00a0")
    return "" if value in _UNSET else value


def _read_cli_config(path: Path) -> tuple[str, str]:
    try:
        raw = path.read_bytes()
    except OSError:
        return "", ""
    is_utf16 = raw.startswith((b"\xff\xfe", b"\xfe\xff"))
    text = raw.decode("utf-16" if is_utf16 else "utf-8-sig", errors="replace")
    parser = configparser.ConfigParser(
        interpolation=None, strict=False, allow_no_value=True, inline_comment_prefixes=("#", ";")
    )
    try:
        # Files written by hand may be indented, or lack the heading.
        parser.read_file(["[CURRENT]", *(line.strip() for line in text.splitlines())])
    except configparser.Error:
        return "", ""
    for section in parser.sections():
        if key := _clean(parser[section].get("apikey")):
            return key, _clean(parser[section].get("org"))
    return "", _clean(parser["CURRENT"].get("org"))
