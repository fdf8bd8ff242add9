"""Which running watch answers for which camera and rule, so that two never do under one name."""

import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

from jetson_kit.errors import BusyError
from jetson_kit.events import Emit, Note
from jetson_kit.host.home import Home
from jetson_kit.host.locks import hold, holder, publish, published
from jetson_kit.watch.history.folders import watch_folder, watcher_folder
from jetson_kit.watch.settings import CameraSettings, WatchSettings


@contextmanager
def claim_name(
    settings: WatchSettings, name: str, folder: Path, emit: Emit, *, may_be_trial: bool
) -> Iterator[str]:
    """Gives the name to run under. Watches of other cameras or rules may share one.

    Beside a running watch of that name, a trial gets a name, and so a history, of its own.
    """
    home, pairs = Home.current(), _pairs(settings, folder)
    starting = BusyError("Another watch is starting.", next_step="try again")
    with ExitStack() as stack:
        # On a disk that takes nothing, there is also nothing that two watches could spoil.
        with suppress(OSError), hold(watch_folder(home) / ".starting.lock", starting, wait_s=30):
            if may_be_trial and _claims(home, name):
                taken = name
                names = (f"{taken}-trial{f'-{n}' if n > 1 else ''}" for n in count(1))
                name = next(each for each in names if not _claims(home, each))
                emit(Note(f"A watch named {taken} is running, so this one is named {name}."))
            for pid, theirs in _claims(home, name).items():
                for key in pairs.keys() & theirs:
                    raise BusyError(
                        f"A watch named {name} (pid {pid}) already runs {pairs[key]}.",
                        evidence=["A second one would double its alerts."],
                        next_step="stop it, or give this one another --name",
                    )
            path = watcher_folder(home, name) / "running" / f"{secrets.token_hex(8)}.lock"
            stack.callback(_remove, path)
            publish(stack.enter_context(hold(path, starting)), {"pairs": [*pairs]})
        yield name


def has_company(home: Home, name: str) -> bool:
    """Whether another process runs under this name."""
    return bool(_claims(home, name).keys() - {os.getpid()})


def has_only_files(settings: WatchSettings, folder: Path) -> bool:
    return all(_is_file(camera, folder) for camera in settings.camera)


def _pairs(settings: WatchSettings, folder: Path) -> dict[str, str]:
    """Each rule on each live camera, in words, under a key that holds no password."""
    return {
        hashlib.sha256(ascii((camera.name or camera.source, rule.name)).encode()).hexdigest()[
            :12
        ]: (f"the rule {rule.name} on camera {camera.name or number}")
        for number, camera in enumerate(settings.camera, 1)
        if not _is_file(camera, folder)
        for rule in settings.rule
        if rule.covers(camera)
    }


def _is_file(camera: CameraSettings, folder: Path) -> bool:
    path = folder / os.path.expanduser(camera.source)
    return os.path.isfile(path) or os.path.isdir(path)


def _claims(home: Home, name: str) -> dict[int, list[str]]:
    """By the pid of each watch that runs under the name."""
    claims: dict[int, list[str]] = {}
    for path in (watcher_folder(home, name) / "running").glob("*.lock"):
        if pid := holder(path):
            claims.setdefault(pid, []).extend((published(path) or {}).get("pairs", []))
        else:
            _remove(path)
    return claims


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
