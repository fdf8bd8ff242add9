"""Flags that several commands share, declared once as the parameters of a function."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import typer

Command = Callable[..., None]


def with_groups(**groups: Callable[..., Any]) -> Callable[[Command], Command]:
    """Replace each named parameter with its group's flags, and pass what the group returns."""
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            for name, group in groups.items():
                values[name] = group(**{each: values.pop(each) for each in members[name]})
            command(**values)

        parameters = [
            each.replace(kind=inspect.Parameter.KEYWORD_ONLY)
            for name, own in inspect.signature(command).parameters.items()
            for each in (members[name].values() if name in members else [own])
        ]
        run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def as_arguments(ctx: typer.Context, *groups: Callable[..., Any]) -> list[str]:
    """The values of these groups as a command line, to hand to another command."""
    names = {name for group in groups for name in inspect.signature(group).parameters}
    flags: list[str] = []
    trailing: list[str] = []
    for parameter in ctx.command.params:
        value, flag = ctx.params.get(parameter.name or ""), parameter.opts[0]
        if parameter.name not in names or value is None:
            continue
        if not flag.startswith("--"):
            trailing += value
        elif value is False:
            # The other command reads config.toml too, which may say otherwise.
            flags += parameter.secondary_opts
        elif value is True:
            flags.append(flag)
        else:
            values = value if isinstance(value, list | tuple) else [value]
            flags += [f"{flag}={each}" for each in values]
    return [*flags, *(["--", *trailing] if trailing else [])]


def typed_names(ctx: typer.Context) -> set[str]:
    """The parameters that were given on the command line, and not by a variable or a file."""
    sources = {name: ctx.get_parameter_source(name) for name, value in ctx.params.items() if value}
    return {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}
