"""JSON Schemas: checking one, and finding JSON that follows it in a model's reply."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from jsonschema import Draft202012Validator, FormatChecker, SchemaError
from jsonschema.exceptions import best_match
from jsonschema.validators import validator_for
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012

from jetson_kit.errors import UsageError

_FENCED = re.compile(r"```(?:json)?\s*(.*?)```", re.DOTALL | re.IGNORECASE)
_OPENING = re.compile(r"[\[{]")
_QUIET_KEYWORDS = """$schema $id $anchor $dynamicAnchor $comment $defs definitions title description
    default examples deprecated readOnly writeOnly then else minContains maxContains discriminator
    contentEncoding contentMediaType contentSchema"""
_FIX = "correct the schema"
DESCRIBE_IT = (
    'describe it instead: {"type": "object", "properties": {"count": {"type": "integer"}}}'
)
_WRAPPER_KEYS = {"type", "name", "description", "strict", "schema"}


class Schema:
    def __init__(self, schema: Mapping[str, Any], origin: str = "The schema") -> None:
        if not isinstance(schema, Mapping):
            raise UsageError(f"{origin} is not a JSON object.", next_step=_FIX)
        schema = _unwrapped(schema)
        try:
            plain = json.loads(json.dumps(dict(schema), allow_nan=False))
            kind = validator_for(plain, default=Draft202012Validator)
            kind.check_schema(plain)
            resource = Resource.from_contents(plain, default_specification=DRAFT202012)
            # An empty registry cannot retrieve; jsonschema's default one would fetch a URL.
            _check_references(resource, Registry().resolver_with_root(resource), origin)
        except SchemaError as error:
            raise UsageError(
                f"{origin} is not a valid JSON Schema.",
                evidence=[f"{error.json_path}: {_what_is_wrong(error)[:300]}"],
                next_step=_FIX,
                alternatives=[f"if it is an example answer, {DESCRIBE_IT}"],
            ) from error
        except (TypeError, ValueError, AttributeError, RecursionError) as error:
            raise UsageError(f"{origin} is not a JSON Schema: {error}.", next_step=_FIX) from error
        self.document: dict[str, Any] = plain
        """Without OpenAI's wrapper."""
        self.checks_nothing = not plain.keys() & kind.VALIDATORS.keys()
        self._origin = origin
        self._resource = resource
        self._wants_a_word = plain.get("type") == "string" or "enum" in plain
        self.keywords = {*kind.VALIDATORS, *_QUIET_KEYWORDS.split()}
        self._validator = kind(plain, registry=Registry(), format_checker=FormatChecker())

    def unknown_keywords(self) -> list[str]:
        """JSON Schema ignores these, so a mistyped `required` would pass unnoticed."""
        used, waiting = set[str](), [self._resource]
        while waiting:
            resource = waiting.pop()
            waiting += resource.subresources()
            used.update(resource.contents if isinstance(resource.contents, dict) else ())
        return sorted(key for key in used - self.keywords if not key.startswith("x-"))

    def accepts(self, data: Any) -> bool:
        return bool(self._validator.is_valid(data))

    def without(self, keys: Collection[str]) -> "Schema":
        """The same record, less some of its own fields."""
        document = dict(self.document)
        if isinstance(fields := document.get("properties"), dict):
            document["properties"] = {key: fields[key] for key in fields if key not in keys}
        if isinstance(required := document.get("required"), list):
            document["required"] = [key for key in required if key not in keys]
        try:
            return Schema(document)
        except UsageError:
            # A $ref leads into one of those fields.
            return self

    def read(self, text: str) -> Any:
        """The JSON in `text` that follows the schema. A ValueError says why there is none."""
        problems = []
        # An engine that does not constrain may leave the quotes off a lone string.
        for candidate in list(json_in(text)) or ([text] if self._wants_a_word else []):
            try:
                problem = best_match(self._validator.iter_errors(candidate))
            except (RecursionError, Unresolvable) as error:
                raise UsageError(
                    f"{self._origin} has a $ref that leads to no schema.", next_step=_FIX
                ) from error
            if problem is None:
                return candidate
            problems.append(f"{problem.json_path}: {problem.message[:200]}")
        raise ValueError(problems[0] if problems else "the reply holds no complete JSON")


def _unwrapped(schema: Mapping[str, Any]) -> Mapping[str, Any]:
    """OpenAI's `response_format` holds `{name, strict, schema}`. People paste either."""
    if schema.get("type", "json_schema") != "json_schema":
        return schema
    wrapper = schema.get("json_schema", schema)
    is_wrapper = isinstance(wrapper, Mapping) and wrapper.keys() <= _WRAPPER_KEYS
    inner = wrapper.get("schema") if is_wrapper else None
    return inner if isinstance(inner, Mapping) else schema


def as_text(data: Any) -> str:
    """One line, with no character that a terminal would act on."""
    text = json.dumps(data, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(data)


def json_in(text: str) -> Iterator[Any]:
    """The whole text as JSON, or else the JSON in code fences, or else that amid prose."""
    decoder = json.JSONDecoder(parse_constant=_refuse, parse_float=_finite)
    for candidates in ([text], _FENCED.findall(text)):
        found = []
        for candidate in candidates:
            try:
                found.append(decoder.decode(candidate))
            except (ValueError, RecursionError):
                continue
        if found:
            yield from found
            return
    position = 0
    while opening := _OPENING.search(text, position):
        try:
            value, position = decoder.raw_decode(text, opening.start())
            yield value
        except json.JSONDecodeError as error:
            # Go on past the broken value: a piece from inside it is not the answer.
            position = max(error.pos, opening.end())
        except (ValueError, RecursionError):
            return


def _refuse(constant: str) -> float:
    raise ValueError(f"{constant} is not JSON")


def _finite(number: str) -> float:
    return float(number) if abs(float(number)) != float("inf") else _refuse(number)


def _check_references(resource: Resource[Any], resolver: Any, origin: str) -> None:
    keywords = resource.contents if isinstance(resource.contents, dict) else {}
    for reference in filter(None, map(keywords.get, ("$ref", "$dynamicRef"))):
        try:
            resolver.lookup(reference)
        except Unresolvable as error:
            raise UsageError(
                f"{origin} refers to {reference}, which is not inside it.",
                next_step="copy that definition under $defs: a $ref is never fetched",
            ) from error
    for inner in resource.subresources():
        _check_references(inner, resolver.in_subresource(inner), origin)


def _what_is_wrong(error: SchemaError) -> str:
    """Where a key may take several forms, jsonschema says only that none of them fits."""
    return str(error.context[0].message if error.context else error.message)
