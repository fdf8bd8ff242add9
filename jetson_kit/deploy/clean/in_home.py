"""The kit's files in its home. A user may keep files there too, so each is known by name."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from importlib import metadata
from pathlib import Path

from jetson_kit.deploy.clean.items import Item, KeptItem, files_item
from jetson_kit.host import locks
from jetson_kit.host.home import APP_NAME, Home
from jetson_kit.host.pulled_images import records_folder
from jetson_kit.store import library
from jetson_kit.watch.history.folders import (
    find_folder,
    journal_folder,
    watch_folder,
    watcher_folders,
)

_STATE = (
    *("digests", "inbox", "overlays", "plans", "workarounds"),
    *("engine.*", "engine-*", "server.*", "webui.*", "webui-*", "dashboard.*", "tune.*", "batch.*"),
    *("bundle.lock", "ask-*.lock", "dashboard-uploads", "eval", "example.png", "report.json"),
)
_KEYS = (
    "api_key",
    "ngc_key.json",
    "webui_password",
    "webui_tls.pem",
    "api_tls.pem",
    "api_certificate.pem",
)


def home_items(home: Home) -> Iterator[Item]:
    for model in library.stored(home):
        name = model.source.ref + (" (unfinished)" if model.partial else "")
        remove = partial(library.remove, home, model.source)
        yield Item("models", name, model.size, remove, (model.folder,))
    for folder in sorted(home.models.glob("bundled/*")):
        yield from files_item("models", f"{folder.name} (from a bundle)", [folder])
    yield from files_item("models", "an unfinished bundle", [home.models / ".bundle"])
    for extra in metadata.metadata(APP_NAME).get_all("Provides-Extra") or ():
        paths = [home.environments / f"{extra}{suffix}" for suffix in (".lock", "", ".log")]
        # The kit makes the lock first.
        if paths[0].exists():
            yield from files_item("environments", extra, reversed(paths))
    yield from files_item("environments", "webui-scripts", [home.data / "webui-scripts"])
    yield from _watch_items(home)
    for root, mark in (("bench", "run.json"), ("generation-bench", "benchmark.json")):
        runs = [file.parent for file in home.data.glob(f"{root}/*/{mark}")]
        yield from files_item("benchmarks", str(home.data / root), runs)
    yield from files_item("volumes", str(home.state / "views"), [home.state / "views"])
    choice = home.state / "service-model.json"
    yield from files_item("service", "the model that switch chose for the service", [choice])
    state = [path for pattern in _STATE for path in home.state.glob(pattern)]
    yield from files_item("state", str(home.state), state)
    for name in _KEYS:
        yield from files_item("keys", str(home.config / name), [home.config / name])
    yield from _program(home)


def _watch_items(home: Home) -> Iterator[Item]:
    """Each journal can go by itself: it shows everything that moved, and is the largest part."""
    journals = [journal_folder(home, each.name) for each in watcher_folders(home, None)]
    journals = [each for each in journals if each.is_dir()]
    beside = [path for each in journals for path in each.parent.iterdir() if path != each]
    others = {*watcher_folders(home, None)} - {each.parent for each in journals}
    history = [*beside, *sorted(others)] if journals else [watch_folder(home)]
    yield from files_item("history", str(watch_folder(home)), history)
    for journal in journals:
        yield from files_item("journal", str(journal), [journal])
    yield from files_item("searches", str(find_folder(home)), [find_folder(home)])


def _program(home: Home) -> Iterator[Item]:
    folder, link = home.data / "kit", Path.home() / ".local/bin" / APP_NAME
    if (folder / "pyvenv.cfg").is_file() and (folder / "bin" / APP_NAME).is_file():
        is_ours = link.is_symlink() and link.resolve().is_relative_to(folder.resolve())
        yield from files_item("program", str(folder), [*([link] if is_ours else []), folder])


def kept_in_home(home: Home, items: list[Item]) -> Iterator[KeptItem]:
    known = {path for item in items for path in item.paths}
    known |= {*_own_folders(home), *_bookkeeping(home)}
    settings = (home.config / "config.toml", home.config / "profiles", home.config / "watch.toml")
    for folder in dict.fromkeys(_own_folders(home)):
        for path in sorted(set(folder.iterdir()) - known) if folder.is_dir() else ():
            reason = (
                "These are your settings." if path in settings else "The kit did not create it."
            )
            yield KeptItem(str(path), reason)


def remove_empty_folders(home: Home) -> None:
    model_locks = list(home.models.glob(".locks/*"))
    if not library.stored(home) and not any(map(locks.holder, model_locks)):
        for path in model_locks:
            path.unlink()
    for folder in (*_bookkeeping(home), *_own_folders(home)):
        # The user chose JETSON_COSMOS_HOME, and may have made it.
        if not folder == home.config == home.data:
            with suppress(OSError):
                folder.rmdir()


def _bookkeeping(home: Home) -> list[Path]:
    watches = [*watcher_folders(home, None), watch_folder(home)]
    return [records_folder(home), home.models / ".locks", *watches]


def _own_folders(home: Home) -> list[Path]:
    """Those that the kit makes to hold things, the inner ones first."""
    inner = [home.models / "bundled", home.models / ".partial", home.models, home.environments]
    inner += [home.data / "bench", home.data / "generation-bench"]
    return [*inner, home.state, home.data, home.config]
