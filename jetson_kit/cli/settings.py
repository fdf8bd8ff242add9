"""`config.toml`: defaults for flags. Choices stand at the top, other flags under `[command]`."""

from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.commands import COMMANDS, load_command
from jetson_kit.cli.help import in_plain_words
from jetson_kit.errors import UsageError
from jetson_kit.formats import check_version
from jetson_kit.host.home import Home

if TYPE_CHECKING:
    from jetson_kit.planning.plan import Choices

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
    "task",
)
_ALL_CHOICES = (*CHOICES, "no_guardrails", "deploy_config")
# A broken file must not keep anybody from looking at the server or stopping it.
_NO_SETTINGS = ("status", "logs", "stop")
_SHARING_SERVE = ("up", "export", "service", "doctor")
_WEBUI_FLAGS_ELSEWHERE = {"host": "webui_host", "port": "webui_port", "lan": "lan"}


def defaults_for(command: Any) -> dict[str, Any]:
    path = Home.current().config / "config.toml"
    if command.name in _NO_SETTINGS or not path.exists():
        return {}
    from jetson_kit.tomlfile import read_toml

    settings = _spelled_alike(read_toml(path))
    check_version(settings.pop("version", FORMAT_VERSION), FORMAT_VERSION, path, error=UsageError)
    tables = {name: _spelled_alike(v) for name, v in settings.items() if isinstance(v, dict)}
    choices = {key: value for key, value in settings.items() if key not in tables}
    _refuse_unknown(choices, CHOICES, "setting", path)
    _refuse_unknown(tables, COMMANDS, "table", path)
    # `plan` and `setup` must show and fetch what `serve` will run.
    choices |= {key: value for key, value in tables.get("serve", {}).items() if key in _ALL_CHOICES}
    shared = tables.get("serve", {}) if command.name in _SHARING_SERVE else {}
    if "serve" in tables and (shared or _flags(command).keys() >= set(CHOICES)):
        # Or `setup` would fetch a model, and `service install` write a unit, that `serve` refuses.
        _refuse_unknown(tables["serve"], _flags(load_command("serve")), "[serve] setting", path)
    if "webui_port" in _flags(command):
        page = tables.get("webui", {})
        shared |= {name: page[key] for key, name in _WEBUI_FLAGS_ELSEWHERE.items() if key in page}
    own = tables.get(command.name, {})
    leaves = [command, *getattr(command, "commands", {}).values()]
    known = {key for leaf in leaves for key in _flags(leaf)}
    _refuse_unknown(own, known, f"[{command.name}] setting", path)
    defaults = _defaults(command, choices, {**shared, **own}, path)
    for leaf in leaves[1:]:
        defaults[leaf.name] = _defaults(leaf, choices, {**shared, **own}, path)
    return defaults


def configured_choices() -> "Choices":
    """What `plan` would take from config.toml and the variables, for a command with no choices."""
    plan = load_command("plan")
    values = plan.make_context("plan", [], default_map=defaults_for(plan)).params
    return choice_flags(**{key: values[key] for key in CHOICES})


def _defaults(
    command: Any, choices: dict[str, Any], table: dict[str, Any], path: Path
) -> dict[str, Any]:
    flags = _flags(command)
    # `--model` means something else to a client, so choices go only where all of them do.
    values = {**choices, **table} if flags.keys() >= set(CHOICES) else table
    # Each is called, and so checked, only if no flag or variable beats it.
    return {
        flags[key].name: partial(_checked, command, key, value, path)
        for key, value in values.items()
        if key in flags
    }


def _flags(command: Any) -> dict[str, Any]:
    return {
        flag[2:].replace("-", "_"): parameter
        for parameter in command.params
        for flag in parameter.opts
        if flag.startswith("--")
    }


def _checked(command: Any, key: str, value: Any, path: Path) -> str | list[str]:
    """The value as it would be typed. A wrong one is the file's fault, not the flag's."""
    flag = _flags(command)[key]
    typed = _as_typed(value, flag)
    try:
        if isinstance(value, list | dict) and not flag.multiple:
            raise typer.BadParameter("It takes one value.")
        converted = flag.process_value(typer.Context(command), typed)
        if key in CHOICES:
            choice_flags(**{key: converted})
    except (typer.BadParameter, UsageError) as error:
        raise UsageError(
            f"{path} has a wrong value for {key}.",
            evidence=[in_plain_words(error.message)],
            next_step=getattr(error, "next_step", None) or f"correct {path}",
        ) from None
    return typed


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
