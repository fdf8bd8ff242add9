"""What `webui` and `dashboard` share: their flags, and showing or detaching a page."""

import sys
from collections.abc import Callable, Mapping
from typing import Annotated, Any, Protocol

import typer

from jetson_kit.cli.output import say, say_json, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.events import Emit
from jetson_kit.host.daemon import Daemon, is_detached
from jetson_kit.host.home import Home
from jetson_kit.pages.record import password_file


def flag(metavar: str, text: str, section: str | None = None, **limits: Any) -> Any:
    return typer.Option(metavar=metavar, help=text, rich_help_panel=section, **limits)


Lan = Annotated[
    bool,
    typer.Option(
        "--lan/--no-lan",
        help="Open the page to other computers, with TLS and a password. "
        "--no-lan overrides lan = true in config.toml.",
    ),
]
PageHost = Annotated[
    str | None,
    flag("HOST", "The address to listen on. Any but 127.0.0.1 turns on --lan.", "Network"),
]
PagePort = Annotated[int, flag("PORT", "The port of the page.", "Network", min=1, max=65535)]
ServerUrl = Annotated[
    str | None, flag("URL", "Use this server instead of the one that runs on this machine.")
]
PageDetach = Annotated[
    bool, typer.Option("--detach", help="Run in the background once the page is ready.")
]


class OpenPage(Protocol):
    @property
    def url(self) -> str: ...
    @property
    def pid(self) -> int: ...
    @property
    def protected(self) -> bool: ...


def open_page(
    daemon: Daemon,
    run: Callable[[Emit, Callable[[OpenPage], None]], None],
    current: Callable[[Home], OpenPage | None],
    flags: list[str],
    *,
    detach: bool,
    as_json: bool,
    on_open: Callable[[], None],
) -> None:
    """Run a page and show how to open it. Only a detached start returns."""
    home = daemon.home
    password_is_new = not password_file(home).exists()

    def show(page: OpenPage) -> None:
        if is_detached():
            return
        if as_json:
            say_json({"url": page.url, "pid": page.pid})
        else:
            say(f"Open {page.url}")
        # Anything but a terminal may be a log.
        if page.protected and password_is_new and sys.stderr.isatty():
            tell(f"Password (shown only this once): {password_file(home).read_text().strip()}")
        on_open()

    if not detach or is_detached():
        with reporting() as emit:
            run(emit, show)
        return
    code = daemon.detach(
        [daemon.name, *flags],
        lambda pid: (found := current(home)) is not None and found.pid == pid,
        lambda text: tell(text, end=""),
    )
    page = current(home)
    if code or page is None:
        raise typer.Exit(code or 1)
    show(page)


def as_flags(options: Mapping[str, Any]) -> list[str]:
    given = [
        f"--{name}" if value is True else f"--{name}={value}"
        for name, value in options.items()
        if value is not None and value is not False
    ]
    # The detached process reads config.toml too, which may say otherwise.
    return [*given, *["--no-lan"] * (not options["lan"])]
