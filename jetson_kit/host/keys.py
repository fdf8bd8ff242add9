"""The key that the gateway demands."""

import os
import secrets
from pathlib import Path

from jetson_kit.errors import UsageError
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.text import read_text

KEY_VARIABLE = "JETSON_COSMOS_API_KEY"


def key_file(home: Home) -> Path:
    return home.config / "api_key"


def given_key(variable: str = KEY_VARIABLE) -> str | None:
    return checked_key(os.environ.get(variable, ""), variable)


def stored_key(home: Home) -> str | None:
    file = key_file(home)
    return checked_key(read_text(file), str(file)) if file.exists() else None


def ensure_key(home: Home) -> str:
    """The user's key, or the stored one, which is generated on first use."""
    key = given_key() or stored_key(home)
    if key is None:
        key = secrets.token_urlsafe(32)
        write_atomically(key_file(home), key + "\n", mode=0o600)
    return key


def checked_key(text: str, origin: str) -> str | None:
    key = text.strip()
    if not (key.isascii() and key.isprintable()):
        raise UsageError(
            f"The key in {origin} has characters that an HTTP header cannot carry.",
            next_step="choose a key of ASCII letters, digits and punctuation",
        )
    return key or None
