"""The digest that each floating tag had when it first came to this machine."""

import re
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.home import Home


@dataclass(frozen=True)
class _Pin:
    tag: str
    digest: str


def digest_file(home: Home, tag: str) -> Path:
    return home.state / "digests" / f"{re.sub(r'[^A-Za-z0-9.]+', '-', tag)}.json"


def recorded_digest(home: Home, tag: str) -> str | None:
    pin = read_record(digest_file(home, tag), _Pin)
    return pin.digest if pin and pin.tag == tag else None


def record_digest(home: Home, tag: str, digest: str) -> None:
    write_record(digest_file(home, tag), _Pin(tag, digest))
