"""`clean`: find what the kit holds, and remove what was picked."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from docker import DockerClient

from jetson_kit.deploy.clean import in_docker, in_home
from jetson_kit.deploy.clean.in_system import system_items
from jetson_kit.deploy.clean.items import KINDS, Item, KeptItem, files_under
from jetson_kit.errors import BusyError, HostError, KitError, UsageError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host import docker, engine_container, locks
from jetson_kit.host.home import Home
from jetson_kit.prepare.jobs import catalog_of
from jetson_kit.tomlfile import did_you_mean

_USED_BY_A_SERVER = {"images", "volumes", "models", "environments", "state", "keys", "program"}


@dataclass(frozen=True)
class Inventory:
    home: Home
    items: list[Item]
    kept: list[KeptItem]
    client: DockerClient | None


@contextmanager
def open_inventory(home: Home, emit: Emit) -> Iterator[Inventory]:
    found: list[Item | KeptItem] = [*system_items(emit), *in_home.home_items(home)]
    with ExitStack() as stack:
        client = None
        try:
            client = stack.enter_context(closing(docker.connect()))
            found += in_docker.docker_items(home, client, catalog_of(home))
        except KitError as error:
            emit(WarningEvent(f"Images and volumes are not listed. {error.message}"))
        items = [
            each for kind in KINDS for each in found if isinstance(each, Item) and each.kind == kind
        ]
        kept = [each for each in found if isinstance(each, KeptItem)]
        yield Inventory(home, items, [*kept, *in_home.kept_in_home(home, items)], client)


def pick(inventory: Inventory, names: Sequence[str]) -> list[Item]:
    """The items of the named kinds, and those named themselves."""
    known = [*KINDS, *(item.name for item in inventory.items)]
    for name in names:
        if name not in known:
            raise UsageError(
                f"The kit holds nothing called {name}.{did_you_mean(name, known)}",
                evidence=[f"The kinds are: {', '.join(KINDS)}"],
                next_step="jetson-cosmos clean, which lists them",
            )
    picked = [item for item in inventory.items if item.kind in names or item.name in names]
    if not any(item.kind == "service" for item in picked):
        _refuse_in_use(inventory.home, picked)
    return picked


def remove(
    inventory: Inventory, picked: list[Item], emit: Emit
) -> tuple[list[Item], list[KitError]]:
    """What was removed, and why the rest was not. One failure does not keep the rest."""
    home = inventory.home
    removed = [item for item in picked if item.kind == "service"]
    for item in removed:
        item.remove()
    rest = [item for item in picked if item.kind != "service"]
    _refuse_in_use(home, rest)
    if any(item.kind in ("images", "volumes") for item in rest):
        # A killed server may have left a container, which holds its image.
        engine_container.remove_leftovers(home)
    failures: list[KitError] = []
    for item in rest:
        emit(Note(f"Removing {item.name}"))
        try:
            item.remove()
        except KitError as error:
            failures.append(error)
        except OSError as error:
            failures.append(
                HostError(
                    f"{error.filename or item.name} was not removed: {error.strerror}.",
                    next_step="correct its owner, then run this again",
                )
            )
        else:
            removed.append(item)
    if inventory.client:
        in_docker.forget_removed_images(home, inventory.client)
    in_home.remove_empty_folders(home)
    return removed, failures


def _refuse_in_use(home: Home, picked: list[Item]) -> None:
    """Every long-running command holds a lock among the files that it uses."""
    folders = [path for item in picked if item.kind == "history" for path in item.paths]
    folders += [item.paths[0].with_name("running") for item in picked if item.kind == "journal"]
    candidates = [*files_under(folders)]
    if any(item.kind in _USED_BY_A_SERVER for item in picked):
        candidates += [*home.state.glob("*.lock"), *home.environments.glob("*.lock")]
    for path in candidates:
        if path.name.endswith(("lock", ".status")) and (pid := locks.holder(path)):
            raise BusyError(
                f"A jetson-cosmos command (pid {pid}) is using these files.",
                evidence=[f"It holds {path}."],
                next_step="jetson-cosmos stop, and end any watch, then run this again",
                alternatives=["for a service: sudo systemctl stop jetson-cosmos"],
            )
