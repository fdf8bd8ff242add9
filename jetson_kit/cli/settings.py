"""`config.toml`: defaults for flags. Choices stand at the top, other flags under `[command]`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home

FORMAT_VERSION = 1
CHOICES = (
    "profile",
    "model",
    "engine",
    "image",
    "max_model_len",
    "max_image_pixels",
    "gpu_memory_utilization",
    "reserve",
)
# A broken file must not keep anybody from looking at the server or stopping it.
_NO_SETTINGS = ("status", "logs", "stop")
_SHARED_TABLES = {"up": "serve", "export": "serve", "service": "serve"}


def defaults_for(command: Any, command_names: Collection[str]) -> dict[str, Any]:
    path = Home.current().config / "config.toml"
    if command.name in _NO_SETTINGS or not path.exists():
        return {}
    from jetson_kit.tomlfile import read_toml

    settings = _spelled_alike(read_toml(path))
    if settings.pop("version", FORMAT_VERSION) != FORMAT_VERSION:
        raise UsageError(
            f"{path} is not of format version {FORMAT_VERSION}.", next_step="upgrade jetson-cosmos"
        )
    tables = {name: _spelled_alike(v) for name, v in settings.items() if isinstance(v, dict)}
    choices = {key: value for key, value in settings.items() if key not in tables}
    _refuse_unknown(choices, CHOICES, "setting", path)
    _refuse_unknown(tables, command_names, "table", path)
    shared = tables.get(_SHARED_TABLES.get(command.name, ""), {})
    own = tables.get(command.name, {})
    leaves = [command, *getattr(command, "commands", {}).values()]
    known = {key for leaf in leaves for key in _flags(leaf)}
    _refuse_unknown(own, known, f"[{command.name}] setting", path)
    defaults = _defaults(command, choices, {**shared, **own})
    for leaf in leaves[1:]:
        defaults[leaf.name] = _defaults(leaf, choices, {**shared, **own})
    return defaults


def _defaults(command: Any, choices: dict[str, Any], table: dict[str, Any]) -> dict[str, Any]:
    flags = _flags(command)
    # `--model` means something else to a client, so choices go only where all of them do.
    values = {**choices, **table} if flags.keys() >= set(CHOICES) else table
    return {flags[k].name: _as_typed(value, flags[k]) for k, value in values.items() if k in flags}


def _flags(command: Any) -> dict[str, Any]:
    return {
        flag[2:].replace("-", "_"): parameter
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("--")
    }


def _as_typed(value: Any, flag: Any) -> str | list[str]:
    if not flag.multiple:
        return str(value)
    return [str(each) for each in (value if isinstance(value, list) else [value])]


def _spelled_alike(table: Mapping[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _refuse_unknown(keys: Collection[str], known: Collection[str], what: str, path: Path) -> None:
    from jetson_kit.tomlfile import did_you_mean

    for key in keys:
        if key not in known:
            raise UsageError(
                f"{path} has an unknown {what}, {key}.{did_you_mean(key, known)}",
                evidence=[f"Known: {', '.join(sorted(known))}"],
                next_step=f"correct {path}",
            )
