import typer


def command_app() -> typer.Typer:
    """The app of one command's module. Help is plain text, so brackets stay as they are typed."""
    return typer.Typer(add_completion=False, rich_markup_mode=None)
