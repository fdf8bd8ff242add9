"""Settings from the command line, alone or over a settings file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from jetson_kit.errors import UsageError
from jetson_kit.validation import explain
from jetson_kit.watch.settings import WatchSettings, read_settings

_EXAMPLE = 'jetson-cosmos watch /dev/video0 --alert "Is there a person?"'
_FLAGS_OF = {
    "camera": ("every", "heartbeat", "region", "recorded_at"),
    "rule": ("threshold", "for", "debounce", "cooldown", "think", "when", "hours"),
}
_FLAG_FOR = {"source": "SOURCE", "camera": "SOURCE", "rule": "--alert", "metrics": "--metrics-port"}


def settings_from(
    config: Path | None,
    sources: Sequence[str],
    prompts: Sequence[str],
    alerts: Sequence[str],
    flags: Mapping[str, Any],
    *,
    needs_rules: bool = True,
) -> WatchSettings:
    """`flags` holds None for what was not given. A flag beats the file."""
    tables: dict[str, Any]
    if config and (sources or prompts or alerts):
        raise UsageError(
            "With --config, the file names the cameras and the rules.",
            next_step="leave out SOURCE, --prompt and --alert, or leave out --config",
        )
    if config:
        tables = read_settings(config).model_dump(by_alias=True)
    else:
        tables = _tables(sources, prompts, alerts, needs_rules)
    given = {flag: value for flag, value in flags.items() if value is not None}
    for kind, names in _FLAGS_OF.items():
        for table in tables[kind]:
            table.update({flag: given[flag] for flag in names if flag in given})
    tables.update({flag: given[flag] for flag in ("name", "url", "model") if flag in given})
    for output in given.keys() & {"mqtt", "webhook"}:
        tables[output] = {"url": given[output]}
    if "notify" in given:
        tables["notify"] = {"urls": given["notify"]}
    if "metrics" in given:
        tables["metrics"] = {**(tables.get("metrics") or {}), "port": given["metrics"]}
    try:
        return WatchSettings.model_validate(tables)
    except ValidationError as error:
        where = [str(part) for part in error.errors()[0]["loc"]]
        key = where[2] if len(where) > 2 and where[0] in _FLAGS_OF else where[0]
        flag = _FLAG_FOR.get(key, f"--{key}")
        what = explain(error, WatchSettings)[0].partition(": ")[2].rstrip(".")
        raise UsageError(f"{flag}: {what}.", next_step="jetson-cosmos watch --help") from None


def _tables(
    sources: Sequence[str], prompts: Sequence[str], alerts: Sequence[str], needs_rules: bool
) -> dict[str, Any]:
    if not sources:
        raise UsageError("Name a camera or a video, or give --config.", next_step=_EXAMPLE)
    if (prompts and alerts) or (needs_rules and not prompts and not alerts):
        raise UsageError("Give either --prompt or --alert.", next_step=_EXAMPLE)
    key, name = ("alert", "alert") if alerts else ("prompt", "caption")
    return {
        "camera": [{"source": source} for source in sources],
        "rule": [
            {"name": name if number == 1 else f"{name}-{number}", key: question}
            for number, question in enumerate(alerts or prompts, 1)
        ],
    }
