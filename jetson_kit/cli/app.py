from typing import Any

import typer

from jetson_kit.cli.help import PlainCommand, PlainGroup


class _CommandApp(typer.Typer):
    def command(self, name: str | None = None, **settings: Any) -> Any:
        return super().command(name, **{"cls": PlainCommand, **settings})


def command_app() -> typer.Typer:
    """The app of one command's module. Help is plain text, so brackets stay as they are typed."""
    return _CommandApp(cls=PlainGroup, add_completion=False, rich_markup_mode=None)
