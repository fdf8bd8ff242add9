"""Changing one table of a TOML text, and leaving every other line as its author wrote it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tomlkit

from jetson_kit.errors import UsageError
from jetson_kit.tomlfile import parse_toml

Changes = Mapping[str, Any]
"""A value of None removes its key."""

_HEADER = re.compile(r"""\s*\[\[?\s*["']?([\w-]+)["']?\s*([.\]])""")


@dataclass(frozen=True)
class _Lines:
    """Those of one table, from its header to its last value."""

    start: int
    end: int


def add_table(text: str, kind: str, values: Changes) -> str:
    """Below the last `[[kind]]`, and so above the comment of whatever follows that."""
    lines, new = _split(text), _set(f"[[{kind}]]\n", kind, 0, values)
    tables = _tables(lines, kind)
    if not tables and kind in (document := tomlkit.parse(text)):
        document[kind].append(_item({k: v for k, v in values.items() if v is not None}))
        return tomlkit.dumps(document)
    at = _after_own_comments(lines, tables[-1].end) if tables else len(lines)
    gap = "\n" if at < len(lines) and lines[at].strip() else ""
    return _joined(lines[:at], f"\n{new}{gap}", lines[at:])


def change_table(text: str, kind: str, index: int | None, changes: Changes) -> str:
    """The `[[kind]]` at `index`. Without an index it is `[kind]`, which is added if need be."""
    lines = _split(text)
    if tables := _tables(lines, kind):
        own = tables[index or 0]
        changed = _set("".join(lines[own.start : own.end]), kind, index and 0, changes)
        return _joined(lines[: own.start], changed, lines[own.end :])
    if kind in tomlkit.parse(text):
        return _set(text, kind, index, changes)
    new = _set(f"[{kind}]\n", kind, None, changes)
    return _joined(lines, f"\n{new}", [])


def remove_table(text: str, kind: str, index: int) -> str:
    lines = _split(text)
    if tables := _tables(lines, kind):
        return "".join(lines[: tables[index].start] + lines[tables[index].end :])
    document: Any = tomlkit.parse(text)
    del document[kind][index]
    return tomlkit.dumps(document)


def _set(text: str, kind: str, index: int | None, changes: Changes) -> str:
    document: Any = tomlkit.parse(text)
    table = document[kind] if index is None else document[kind][index]
    for key, value in changes.items():
        # What was written as a table, or with dotted keys, can't take an inline value in its place.
        if value is None or isinstance(table.get(key), Mapping | tomlkit.items.AoT):
            table.pop(key, None)
        if value is not None:
            table[key] = _item(value)
    return tomlkit.dumps(document)


def _item(value: Any) -> Any:
    if isinstance(value, Mapping):
        table = tomlkit.inline_table()
        table.update({key: _item(each) for key, each in value.items()})
        return table
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        array = tomlkit.array()
        array.extend(map(_item, value))
        return array.multiline(True)
    return value


def _split(text: str) -> list[str]:
    """At line feeds alone. `splitlines` also splits at characters that may stand in a text."""
    return re.findall(r"[^\n]*\n|[^\n]+", text)


def _joined(above: list[str], new: str, below: list[str]) -> str:
    start = "".join(above)
    ending = "\r\n" if any(line.endswith("\r\n") for line in above + below) else "\n"
    start += ending if start and not start.endswith("\n") else ""
    return start + re.sub(r"\r?\n", ending, new) + "".join(below)


def _tables(lines: list[str], kind: str) -> list[_Lines]:
    """None where they are written inline."""
    headers: list[tuple[int, str]] = []
    for number, line in enumerate(lines):
        found, above = _HEADER.match(line), headers[-1][0] if headers else 0
        if found and found[2] == "]" and _is_whole(lines[above:number]):
            headers.append((number, found[1]))
    ends = [number for number, _ in headers[1:]] + [len(lines)]
    return [
        _Lines(start, _last_value(lines, start, end))
        for (start, name), end in zip(headers, ends, strict=False)
        if name == kind
    ]


def _last_value(lines: list[str], start: int, end: int) -> int:
    while lines[end - 1].lstrip()[:1] in ("", "#") and _is_whole(lines[start : end - 1]):
        end -= 1
    return end


def _after_own_comments(lines: list[str], end: int) -> int:
    """Comments that touch a table are its own, unless they touch the next one too."""
    after = end
    while after < len(lines) and lines[after].lstrip().startswith("#"):
        after += 1
    return end if after < len(lines) and lines[after].strip() else after


def _is_whole(lines: list[str]) -> bool:
    """False if they end within a value, where a `[` or a `#` starts nothing."""
    try:
        parse_toml("".join(lines), Path())
    except UsageError:
        return False
    return True
