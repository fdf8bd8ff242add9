"""Writes docs/commands.md from the commands' own help: python -m scripts.write_commands"""

import inspect
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.commands import COMMANDS, load_command
from jetson_kit.cli.exit_codes import EXIT_CODES, INTERRUPTED
from jetson_kit.cli.help import describe, in_sections, name_of

PAGE = Path(__file__).resolve().parents[1] / "docs/commands.md"
_CHOICES = set(inspect.signature(choice_flags).parameters)
_OPENING = """# Commands

`python -m scripts.write_commands` writes this page from each command's `--help-all`.

With `--json`, standard output is one JSON document (JSON Lines for `watch`); progress and errors
go to standard error. [Settings](profiles.md#settings) says how flags, variables and `config.toml`
combine. `jetson-cosmos --install-completion` sets up Tab completion for bash, zsh or fish.
"""


def leaves() -> Iterator[tuple[str, Any]]:
    for name in COMMANDS:
        command = load_command(name)
        if not hasattr(command, "commands") or command.invoke_without_command:
            yield name, command
        for inner, leaf in getattr(command, "commands", {}).items():
            if not leaf.hidden:
                yield f"{name} {inner}", leaf


def _table(parameters: list[Any]) -> list[str]:
    ordered = [each for section in in_sections(parameters).values() for each in section]
    cells = [(f"`{name_of(each)}`", describe(each)) for each in ordered]
    rows = ["| " + " | ".join(cell.replace("|", "\\|") for cell in row) + " |" for row in cells]
    return ["", "| | |", "|---|---|", *rows] if rows else []


def page() -> str:
    lines = [_OPENING, "## Exit codes", "", "| Code | Meaning |", "|---|---|", "| 0 | Done. |"]
    lines += [f"| {code} | {kind.__doc__} |" for kind, code in EXIT_CODES.items()]
    lines += [f"| {INTERRUPTED} | Interrupted. |", "", "## Choices"]
    lines += _table([each for each in load_command("plan").params if each.name in _CHOICES])
    for name, command in leaves():
        own = [each for each in command.params if not each.hidden and "--json" not in each.opts]
        lines += ["", f"## {name}", "", " ".join(command.help.split())]
        if {each.name for each in own} >= _CHOICES:
            lines[-1] += " It takes the [choices](#choices)."
            own = [each for each in own if each.name not in _CHOICES]
        lines += _table(own)
    return "\n".join(lines) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page())
