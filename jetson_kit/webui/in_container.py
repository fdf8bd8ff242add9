"""The launcher in an image that holds the WebUI, such as NVIDIA's."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from jetson_kit.errors import DownloadError, HostError
from jetson_kit.events import Emit
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.host.telemetry import JTOP_SOCKET
from jetson_kit.webui.in_process import Launched
from jetson_kit.webui.launcher import KIT_FOLDER
from jetson_kit.webui.launcher.settings import ALLOCATOR_ENV, Settings

if TYPE_CHECKING:
    from docker import DockerClient
    from docker.models.containers import Container

_ROLE = "webui"
_INSIDE = "/opt/jetson-cosmos"


def fetch_image(home: Home, image: str, emit: Emit, *, offline: bool) -> None:
    from jetson_kit.host.docker import connect, ensure_image, image_id
    from jetson_kit.host.pulled_images import record_pulled

    with closing(connect()) as client:
        was_here = image_id(client, image)
        if offline and not was_here:
            raise DownloadError(
                f"The image {image} is not here, and --offline forbids a download.",
                next_step="run the command once without --offline",
            )
        ensure_image(client, image, emit)
        if not was_here and (pulled := image_id(client, image)):
            record_pulled(home, pulled, image)


@contextmanager
def launched(home: Home, image: str, settings: Settings) -> Iterator[Launched]:
    """Give the launcher's output, line by line. It ends with the block, or with this process."""
    from docker.errors import APIError

    from jetson_kit.host.docker import connect, docker_errors

    remove_leftovers(home)
    with closing(connect()) as client, docker_errors("running the WebUI"):
        write_atomically(_mark_file(home), "")
        try:
            container = _create(client, home, image)
            with _input_of(container) as stdin:
                container.start()
                stdin.sendall(settings.to_line())
                yield Launched(_lines(container.logs(stream=True, follow=True)))
        except APIError as error:
            raise HostError(
                f"Docker could not run the WebUI in {image}.",
                evidence=[str(error.explanation)],
                next_step="name an image with python and live-vlm-webui, or leave out --container",
            ) from error
        finally:
            remove_leftovers(home)


def remove_leftovers(home: Home) -> bool:
    """Docker is asked only if a container may exist."""
    if not _mark_file(home).exists():
        return False
    from jetson_kit.host.docker import connect, remove_containers

    with closing(connect()) as client:
        remove_containers(client, home, _ROLE)
    _mark_file(home).unlink(missing_ok=True)
    return True


def _create(client: "DockerClient", home: Home, image: str) -> "Container":
    from docker.types import LogConfig, Mount

    from jetson_kit.host.docker import labels

    mounts = [Mount(f"{_INSIDE}/{KIT_FOLDER.name}", str(KIT_FOLDER), "bind", read_only=True)]
    if JTOP_SOCKET.exists():
        mounts.append(Mount(str(JTOP_SOCKET), str(JTOP_SOCKET), "bind", read_only=True))
    return client.containers.create(
        image,
        entrypoint=["python", "-m", "jetson_kit.webui.launcher"],
        working_dir=_INSIDE,
        environment=ALLOCATOR_ENV,
        labels=labels(home, _ROLE),
        mounts=mounts,
        network_mode="host",
        # Only the page's GPU graphs use it.
        runtime="nvidia" if "nvidia" in client.info().get("Runtimes", {}) else None,
        cap_drop=["ALL"],
        # Lets the container's root read the launcher, whatever the user's umask.
        cap_add=["DAC_OVERRIDE"],
        security_opt=["no-new-privileges"],
        healthcheck={"test": ["NONE"]},
        log_config=LogConfig(type="json-file", config={"max-size": "5m"}),
        # Together these make Docker close the launcher's input when our connection ends.
        stdin_open=True,
        detach=False,
    )


@contextmanager
def _input_of(container: "Container") -> Iterator[Any]:
    attached: Any = container.attach_socket(params={"stdin": 1, "stream": 1})
    # Over a Unix socket the SDK gives a read-only wrapper.
    with closing(attached), closing(getattr(attached, "_sock", attached)) as connection:
        yield connection


def _lines(chunks: Iterable[bytes]) -> Iterator[str]:
    for chunk in chunks:
        yield from chunk.decode(errors="replace").splitlines()


def _mark_file(home: Home) -> Path:
    return home.state / "webui-container.mark"
