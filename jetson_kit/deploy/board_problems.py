"""For `status --check`: what should run on this board, and is not well."""

from collections.abc import Iterator, Sequence

from jetson_kit.deploy.systemctl import unit_file
from jetson_kit.deploy.systemd import DASHBOARD, SERVER, WATCH, WEBUI
from jetson_kit.host.home import Home
from jetson_kit.host.server_record import KILLED, ServerRecord
from jetson_kit.pages.record import current_page
from jetson_kit.watch.history.problems import Problem, disk_problems, watch_problems
from jetson_kit.watch.history.running import Figures, killed_watches


def board_problems(
    home: Home, server: ServerRecord, watches: Sequence[Figures], name: str | None
) -> list[Problem]:
    """A part should run if its unit is installed, or if it was started and never stopped."""
    found = [
        *_of_server(server),
        *_missing_watches(home, watches, name),
        *(problem for watch in watches for problem in watch_problems(watch)),
    ]
    for page, unit in (("webui", WEBUI), ("dashboard", DASHBOARD)):
        if _is_installed(unit) and not current_page(home, page):
            found.append(Problem("page", f"The {page} is not running. See: journalctl -u {unit}"))
    if not (found or watches or server.pid):
        found.append(Problem("server", "Neither a server nor a watch is running."))
    return [*found, *disk_problems(home.state)]


def _of_server(server: ServerRecord) -> Iterator[Problem]:
    should_run = server.state != "stopped" or server.detail == KILLED or _is_installed(SERVER)
    if should_run and server.state != "ready":
        state = "has failed" if server.state == "failed" else f"is {server.state}"
        yield Problem("server", ": ".join(filter(None, [f"The server {state}", server.detail])))


def _missing_watches(home: Home, watches: Sequence[Figures], name: str | None) -> Iterator[Problem]:
    killed = killed_watches(home, name)
    for watcher, file in killed.items():
        said = f"It was killed, or the power failed. Start it again, or delete {file}."
        yield Problem("watch", said, watcher)
    if watches or killed:
        return
    if name:
        yield Problem("watch", "It is not running.", name)
    elif _is_installed(WATCH):
        yield Problem("watch", f"The watch is not running. See: journalctl -u {WATCH}")


def _is_installed(unit: str) -> bool:
    # A masked unit is a link to /dev/null.
    return unit_file(unit).is_file()
