"""Parsing the JSON, JSON Lines and YAML files that people type. Faults are UsageErrors."""

import json
import re
from collections.abc import Iterable
from typing import Any

import yaml

from jetson_kit.errors import UsageError


def parse_json(text: str, origin: str) -> Any:
    try:
        return json.loads(text, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text.strip() else ""
        raise _invalid(origin, "JSON", f"{error.msg}: {line}column {error.colno}") from error
    except (ValueError, RecursionError) as error:
        raise _invalid(origin, "JSON", str(error)) from error


def parse_yaml(text: str, origin: str, *, json_values: bool = False) -> list[Any]:
    """Every document of the text. `json_values` reads numbers and booleans as such."""
    loader = _JsonValuesLoader if json_values else _TextLoader
    try:
        return [each for each in yaml.load_all(text, loader) if each is not None]
    except yaml.MarkedYAMLError as error:
        line = f": line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise _invalid(origin, "YAML", f"{error.problem}{line}") from error
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise _invalid(origin, "YAML", " ".join(str(error).split())) from error


class _TextLoader(yaml.SafeLoader):
    """Plain values stay text, so that a name such as 007, no or 12:30 stays as it was typed."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [each for each in resolvers if each[0].endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        _without_repeats((k.value, None) for k, _ in node.value if isinstance(k, yaml.ScalarNode))
        return super().construct_mapping(node, deep)


class _JsonValuesLoader(_TextLoader):
    """Only the plain spellings count, so 007, no and 12:30 are still text."""


for _tag, _spelling in (
    ("bool", r"(?i)(true|false)$"),
    ("int", r"-?(0|[1-9][0-9]*)$"),
    ("float", r"-?(0|[1-9][0-9]*)\.[0-9]+$"),
):
    _JsonValuesLoader.add_implicit_resolver(
        f"tag:yaml.org,2002:{_tag}", re.compile(_spelling), None
    )


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for key, value in pairs:
        if key in table:
            raise ValueError(f"the key {key} is given twice")
        table[key] = value
    return table


def _invalid(origin: str, kind: str, why: str) -> UsageError:
    return UsageError(f"{origin} is not valid {kind}.", evidence=[why], next_step="correct it")
