"""Help and complaints in sentences, in place of typer's `<list[str]>` and `[1<=x<=9]`.

A command with many flags shows those of no `rich_help_panel`, and the others under `--help-all`.
"""

import re
from typing import Any

from typer.core import TyperCommand, TyperGroup

HELP_ALL = "--help-all"
_COMMON = "Options"
_MOST_SHOWN = 12
# typer passes on pydantic's sentences.
_PLAIN_WORDS = {
    r"Input should be a valid integer.*": "It must be a whole number.",
    r"Input should be a (valid|finite) number.*": "It must be a number.",
    r"Input should be a valid boolean.*": "It must be true or false.",
    r"Input should be greater than or equal to (.*)": r"It must be at least \1.",
    r"Input should be less than or equal to (.*)": r"It must be at most \1.",
    r"Input should be (.*)": r"It must be \1.",
}


class PlainCommand(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        _write_parameters(self.get_params(ctx), ctx, formatter)


class PlainGroup(TyperGroup):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        # A group's commands are what its reader is looking for.
        self.format_commands(ctx, formatter)
        _write_parameters(self.get_params(ctx), ctx, formatter)


def in_plain_words(complaint: str) -> str:
    for pattern, words in _PLAIN_WORDS.items():
        complaint = re.sub(pattern, words, complaint)
    return complaint


def _write_parameters(parameters: list[Any], ctx: Any, formatter: Any) -> None:
    sections = in_sections(parameters)
    is_whole = ctx.meta.get(HELP_ALL) or sum(map(len, sections.values())) <= _MOST_SHOWN
    others = [] if is_whole else [each for each in sections if each not in ("Arguments", _COMMON)]
    for title, members in sections.items():
        if title in others:
            continue
        rows = [(name_of(each), describe(each, with_variable=not others)) for each in members]
        if others and title == _COMMON:
            rows.append((HELP_ALL, f"Show the other flags too: {', '.join(others)}."))
        with formatter.section(title):
            formatter.write_dl(rows, col_max=34)


def in_sections(parameters: list[Any]) -> dict[str, list[Any]]:
    """Arguments first, then the common flags, then each `rich_help_panel` as it was declared."""
    sections: dict[str, list[Any]] = {"Arguments": [], _COMMON: []}
    for each in parameters:
        if not each.hidden:
            panel = each.rich_help_panel if isinstance(each.rich_help_panel, str) else None
            usual = _COMMON if _is_flag(each) else "Arguments"
            sections.setdefault(panel or usual, []).append(each)
    return {title: members for title, members in sections.items() if members}


def name_of(parameter: Any) -> str:
    value: str = parameter.metavar or parameter.name.upper()
    if not _is_flag(parameter):
        return value
    flags = ", ".join([*sorted(parameter.opts, key=len), *parameter.secondary_opts])
    return flags if parameter.is_flag or parameter.count else f"{flags} {value}"


def describe(parameter: Any, *, with_variable: bool = True) -> str:
    sentences = [parameter.help or ""]
    default = parameter.default
    if parameter.show_default and type(default) in (str, int, float) and default != "":
        shown = f"{default:g}" if isinstance(default, float) else str(default)
        sentences.append(f'Default: "{shown}"' if " " in shown else f"Default: {shown}.")
    if parameter.required and _is_flag(parameter):
        sentences.append("Required.")
    if with_variable and parameter.envvar and parameter.show_envvar:
        sentences.append(f"Variable: {parameter.envvar}.")
    return " ".join(sentences)


def _is_flag(parameter: Any) -> bool:
    return bool(parameter.param_type_name == "option")
