"""Making a bundle's choices the defaults, in a `config.toml` that the user may have written."""

import json
import re
from collections.abc import Mapping
from itertools import count
from pathlib import Path

from jetson_kit.errors import UsageError
from jetson_kit.events import Emit, Note
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.text import read_text
from jetson_kit.tomlfile import read_toml

Settings = Mapping[str, int | float | str | None]
"""None asks that a setting be absent."""

_OURS = "  # from a bundle"
_KEY = re.compile(r"""\s*["']?([\w-]+)["']?\s*=""")
_TABLE = re.compile(r"\s*\[+\s*([^\]\s]*)")


def settings_file(home: Home) -> Path:
    return home.config / "config.toml"


def with_settings(text: str, settings: Settings) -> str:
    """An earlier bundle's lines go. The user's lines that would disagree become comments."""
    lines = [
        f"{name} = {json.dumps(value, ensure_ascii=False)}{_OURS}"
        for name, value in settings.items()
        if value is not None
    ]
    table = None
    for line in (text or "version = 1").splitlines():
        if heading := _TABLE.match(line):
            table = heading[1]
        key = _KEY.match(line)
        overruled = key and table in (None, "serve", "up") and key[1].replace("-", "_") in settings
        if not line.endswith(_OURS):
            lines.append(f"# Before a bundle: {line}" if overruled else line)
    return "\n".join([*lines, ""])


def draft_settings(home: Home, settings: Settings, work: Path) -> str:
    """The file's next text, known to be valid."""
    path, draft = settings_file(home), work / "config.toml"
    text = with_settings(read_text(path) if path.exists() else "", settings)
    draft.write_text(text, encoding="utf-8")
    try:
        read_toml(draft)
    except UsageError:
        raise UsageError(
            f"The bundle's choices cannot be merged into {path}.",
            next_step=f"remove {', '.join(settings)} from that file, then run the command again",
        ) from None
    return text


def save_settings(home: Home, text: str) -> None:
    path = settings_file(home).resolve()
    write_atomically(path, text, mode=path.stat().st_mode & 0o777 if path.exists() else 0o644)


def replace_keeping(path: Path, content: bytes, emit: Emit) -> None:
    """A file with other content is kept under a new name, since the site may have edited it."""
    if path.is_file() and path.read_bytes() != content:
        names = (path.with_name(f"{path.name}.before-bundle-{number}") for number in count(1))
        kept = next(name for name in names if not name.exists())
        write_atomically(kept, path.read_bytes(), mode=0o600)
        emit(Note(f"The bundle replaces {path}. The earlier file is kept as {kept.name}."))
    write_atomically(path, content)
