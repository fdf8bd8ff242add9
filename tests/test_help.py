"""`--help` and shell completion."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

from jetson_kit.cli.commands import COMMANDS
from jetson_kit.cli.help import name_of
from jetson_kit.cli.main import app
from scripts.write_commands import leaves


def help_of(*words, flag="--help"):
    return CliRunner().invoke(app, [*words, flag], catch_exceptions=False).stdout


def test_commands_come_in_sections_with_the_first_steps_first():
    text = help_of()
    assert re.findall(r"(?m)^(\S.*):$", text)[:2] == ["Get started", "Cameras and alerts"]
    assert re.findall(r"(?m)^  ([a-z]+)  ", text) == list(COMMANDS)


def test_no_help_shows_python_types_or_formulas():
    for name, command in leaves():
        text = help_of(*name.split(), flag="--help-all")
        assert not re.search(r"<(list|str|int|float|path)|x[<>]=", text), name
        for parameter in command.params:
            assert parameter.hidden or name_of(parameter) in text, (name, parameter.name)
            assert parameter.hidden or parameter.help.endswith((".", '"')), (name, parameter.name)


@pytest.mark.parametrize("command", ["up", "setup", "serve", "plan", "doctor"])
def test_help_is_short_and_names_the_way_to_the_rest(command):
    text = help_of(command)
    assert len(text.splitlines()) < 45 and "--profile" in text and "--help-all" in text
    assert "--no-guardrails" not in text


def test_a_long_list_of_flags_is_grouped():
    for name, command in leaves():
        common = [p for p in command.params if not (p.hidden or isinstance(p.rich_help_panel, str))]
        assert len(common) <= 12, name


@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("se", {"setup", "serve", "service"}),
        ("serve --det", {"--detach"}),
        ("service un", {"uninstall"}),
    ],
)
def test_bash_completes_even_with_broken_settings(kit, typed, offered):
    kit.home.mkdir()
    (kit.home / "config.toml").write_text("= broken")
    script = f"""
        eval "$(_JETSON_COSMOS_COMPLETE=source_bash jetson-cosmos)"
        COMP_WORDS=(jetson-cosmos {typed}); COMP_CWORD={len(typed.split())}
        _jetson_cosmos_completion jetson-cosmos; echo "${{COMPREPLY[@]}}"
    """
    env = kit.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(["bash", "-c", script], env=env, capture_output=True, text=True)
    assert (set(done.stdout.split()), done.stderr) == (offered, "")
