"""Prints the installed kit's commands and public Python names, one promise a line.

It is a script, so that any checkout's Python can run it.
"""

import dataclasses
import enum
import inspect
import re
import typing

import typer

import jetson_kit
from jetson_kit.cli.main import app

_MADE_BY_USERS = ("jetson_kit.Client", "jetson_kit.PreparedMedia")
_USED = ("__init__", "__enter__", "__exit__")


def commands(name, command):
    yield name
    arguments = [each for each in command.params if not each.opts[0].startswith("-")]
    for parameter in command.params:
        if parameter.hidden:
            continue
        if parameter in arguments:
            yield from _parameter(f"{name} argument {arguments.index(parameter)}", parameter)
        else:
            for flag in parameter.opts:
                yield from _parameter(f"{name} {flag}", parameter)
            yield from (f"{name} {flag} undoes a flag" for flag in parameter.secondary_opts)
    for inner, leaf in getattr(command, "commands", {}).items():
        if not leaf.hidden:
            yield from commands(f"{name} {inner}", leaf)


def _parameter(name, parameter):
    kind = parameter.type_descriptor.annotation
    kind = next(iter(typing.get_args(kind)), kind) if typing.get_origin(kind) is list else kind
    takes = {bool: "switch", int: "integer", float: "number"}.get(kind, "text")
    many = parameter.multiple or parameter.nargs == -1
    default = "required" if parameter.required else f"default {parameter.default!r}"
    yield f"{name}: {takes}{', repeatable' if many else ''}, {default}"
    if takes in ("integer", "number") and (parameter.min, parameter.max) != (None, None):
        yield f"{name} takes {parameter.min} to {parameter.max}"
    choices = list(kind) if isinstance(kind, enum.EnumMeta) else typing.get_args(kind)
    yield from (f"{name} takes {getattr(choice, 'value', choice)}" for choice in choices)
    if parameter.envvar:
        yield f"{name} reads {parameter.envvar}"


def python_class(name, kind):
    yield name
    for base in kind.__mro__[1:]:
        if base.__name__ in jetson_kit.__all__ or base is Exception:
            yield f"{name} is a {base.__name__}"
    if dataclasses.is_dataclass(kind):
        for field in dataclasses.fields(kind):
            yield f"{name}.{field.name}: {_type_name(field.type)}"
    for member, value in inspect.getmembers(kind):
        if member.startswith("_") and member not in (_USED if name in _MADE_BY_USERS else ()):
            continue
        if isinstance(value, property):
            yield f"{name}.{member}: {_type_name(inspect.signature(value.fget).return_annotation)}"
        elif inspect.isfunction(value):
            yield from _function(f"{name}.{member}", inspect.signature(value))


def _function(name, signature):
    parameters = list(signature.parameters.values())[1:]
    required = [each.name for each in parameters if each.default is each.empty]
    yield f"{name}({', '.join(required)}) -> {_type_name(signature.return_annotation)}"
    for position, each in enumerate(parameters):
        if each.kind is each.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {each.name} at position {position}"
        if each.default is not each.empty:
            default = "a function" if callable(each.default) else repr(each.default)
            yield f"{name} takes {each.name}={default}"


def _type_name(annotation):
    text = annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)
    return re.sub(r"(\w+\.)+|['\"]", "", text)


if __name__ == "__main__":
    root = typer.main.get_command(app)
    context = typer.Context(root)
    print(*(f"jetson-cosmos {flag}" for each in root.params for flag in each.opts), sep="\n")
    for name in list(root.list_commands(context)):
        command = root.resolve_command(context, [name, "--help"])[1]
        print(*commands(f"jetson-cosmos {name}", command), sep="\n")
    for name in jetson_kit.__all__:
        print(*python_class(f"jetson_kit.{name}", getattr(jetson_kit, name)), sep="\n")
