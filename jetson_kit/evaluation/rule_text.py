"""A rule as the lines of a rules file."""

import json
from typing import Any

from jetson_kit.watch.settings import Rule


def table_of(rule: Rule) -> dict[str, Any]:
    """Its keys as plain TOML values, without those that have their default."""
    table = rule.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    if not rule.think:
        table["threshold"] = rule.threshold
    # What a person edits comes first.
    return dict(sorted(table.items(), key=lambda item: item[0] in ("clues", "fitted")))


def toml_of(rule: Rule) -> str:
    lines = ["[[rule]]"]
    for key, value in table_of(rule).items():
        if key == "clues":
            clues = (", ".join(_pairs(clue)) for clue in value)
            lines += ["clues = [", *(f"  {{ {clue} }}," for clue in clues), "]"]
        elif key == "fitted":
            lines += [f"fitted.{pair}" for pair in _pairs(value)]
        else:
            lines += _pairs({key: value})
    return "\n".join(lines)


def _pairs(table: dict[str, Any]) -> list[str]:
    # JSON's strings, numbers and lists are TOML's too, but for the DEL character.
    pairs = (f"{key} = {json.dumps(value, ensure_ascii=False)}" for key, value in table.items())
    return [each.replace("\x7f", "\\u007f") for each in pairs]
