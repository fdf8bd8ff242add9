"""`webui`: Live VLM WebUI, pointed at our server. `stop` imports this, so the rest loads late."""

import os
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from jetson_kit.errors import HostError, KitError, UsageError
from jetson_kit.events import Emit, Note, WarningEvent
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.network import listen, local_url
from jetson_kit.host.oom import CLIENT_SCORE, set_oom_score
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.pages.record import PageAddress, PageRecord, current_page
from jetson_kit.webui import in_container, in_process
from jetson_kit.webui.launcher.settings import READY_LINE, Settings

if TYPE_CHECKING:
    from subprocess import Popen

    from jetson_kit.client.endpoint import Endpoint

DEFAULT_PORT = 8090
DEFAULT_PROMPT = "Describe what you see in this image in one sentence."

HandOver = Callable[["Popen[bytes]", int, KitError], None]
"""Takes over the waiting: the WebUI's process, the command's lock, and the error if it ends."""


@dataclass(frozen=True)
class WebuiOptions(PageAddress):
    port: int = DEFAULT_PORT
    url: str | None = None
    prompt: str = DEFAULT_PROMPT
    container: bool = False
    image: str | None = None
    """Implies `container`."""
    offline: bool = False


def current(home: Home) -> PageRecord | None:
    return current_page(home, "webui")


def prepare(home: Home, emit: Emit, *, offline: bool = False) -> None:
    """Install the WebUI and fetch its scripts, from JETSON_COSMOS_NPM_CDN if that is set."""
    from jetson_kit.host.environments import ensure_environment
    from jetson_kit.webui.page_scripts import ensure_scripts

    ensure_environment(home, "webui", emit, offline=offline)
    ensure_scripts(home, emit, offline=offline)


def run(
    home: Home,
    options: WebuiOptions,
    emit: Emit,
    on_ready: Callable[[PageRecord], None],
    hand_over: HandOver,
) -> None:
    """Be the WebUI until interrupted.

    No event holds the password, since events may end up in a log.
    """
    from jetson_kit.client.endpoint import find_endpoint
    from jetson_kit.host.environments import ensure_environment
    from jetson_kit.host.facts import read_memory
    from jetson_kit.pages import lan
    from jetson_kit.webui import advice, upstream
    from jetson_kit.webui.page_scripts import ensure_scripts

    if not options.prompt.strip():
        raise UsageError("The prompt is empty.", next_step="write one, or leave out --prompt")
    set_oom_score(CLIENT_SCORE)
    with Daemon(home, "webui").claim() as lock:
        in_process.end_orphan(home)
        # The port is held through the long steps, so that nothing else takes it meanwhile.
        with listen(options.bound_host, options.port):
            plan = None if options.url else upstream.wait_for_own_server(home, emit).plan
            endpoint = find_endpoint(home, options.url)
            models = upstream.wait_for_models(endpoint, emit)
            container = bool(options.container or options.image)
            if container:
                image = options.image or _image_for(plan)
                in_container.fetch_image(home, image, emit, offline=options.offline)
                launch = partial(in_container.launched, home, image)
            else:
                python = ensure_environment(home, "webui", emit, offline=options.offline)
                launch = partial(in_process.launched, home, python)
            ensure_scripts(home, emit, offline=options.offline, retry=False)
            if warning := advice.about_memory(plan, read_memory().available, container=container):
                emit(WarningEvent(warning))
            settings = _settings(home, options, endpoint, models, plan)
            url = local_url(options.bound_host, options.port)
            if options.protected:
                safe = lan.protect(home, settings.host, settings.port, emit)
                settings = replace(settings, tls_pem=safe.tls_pem, password=safe.password)
                url = safe.url
            elif hint := advice.about_ssh(os.environ):
                emit(Note(hint))
        with launch(settings) as launched:
            lines = filter(None, map(str.rstrip, launched.output))
            _wait_until_listening(lines, emit)
            record = PageRecord(url, os.getpid(), options.protected)
            on_ready(record)
            record.publish(lock)
            ended = HostError(
                "The WebUI ended by itself. If nothing above says why, memory may have run out.",
                next_step="jetson-cosmos webui",
            )
            if launched.child:
                hand_over(launched.child, lock, ended)
            for line in lines:
                emit(Note(f"WebUI: {line}"))
            raise ended


def stop(home: Home) -> bool:
    """End the WebUI and whatever a killed one left. Returns whether there was anything."""
    stopped = Daemon(home, "webui").stop(timeout_s=20)
    return any([stopped, in_process.end_orphan(home), in_container.remove_leftovers(home)])


def _image_for(plan: PlanSummary | None) -> str:
    if plan and plan.webui.image:
        return plan.webui.image
    raise UsageError(
        "--container knows NVIDIA's WebUI image only for a Jetson that runs the server itself.",
        next_step="name an image with --image, or leave out --container",
    )


def _settings(
    home: Home,
    options: WebuiOptions,
    endpoint: "Endpoint",
    models: list[dict[str, Any]],
    plan: PlanSummary | None,
) -> Settings:
    from jetson_kit.webui.advice import room_in
    from jetson_kit.webui.pace import pace_for
    from jetson_kit.webui.page_scripts import stored_scripts

    pace = pace_for(models[0], plan)
    return Settings(
        host=options.bound_host,
        port=options.port,
        api_base=endpoint.url,
        api_key=endpoint.api_key,
        models=[model["id"] for model in models],
        prompt=options.prompt.strip(),
        max_tokens=pace.max_tokens,
        frame_interval=pace.frame_interval,
        max_image_pixels=pace.max_image_pixels,
        room_bytes=room_in(plan),
        scripts={each.package: text.decode() for each, text in stored_scripts(home).items()},
    )


def _wait_until_listening(lines: Iterable[str], emit: Emit) -> None:
    last_lines: deque[str] = deque(maxlen=5)
    for line in lines:
        if line == READY_LINE:
            for earlier in last_lines:
                emit(WarningEvent(f"WebUI: {earlier}"))
            return
        last_lines.append(line)
    raise HostError(
        "The WebUI did not start.",
        evidence=last_lines,
        next_step="correct that, then run the command again",
    )
