"""For a question beside the rules, from a page or another node."""

from jetson_kit.client.api import Client
from jetson_kit.errors import InputError
from jetson_kit.media.addresses import expand
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.sampling.frames import Frame

_SILENCE_S = 120


def server_url(engine: RuleEngine) -> str | None:
    return engine.settings.url and expand(engine.settings.url)


def connect(engine: RuleEngine) -> Client:
    return Client(server_url(engine), model=engine.settings.model, timeout=_SILENCE_S)


def current_frame(engine: RuleEngine, camera: str) -> Frame:
    """Never the last frame of a camera that is lost, nor a black, covered or frozen one."""
    state = next((each for each in engine.snapshot().cameras if each.name == camera), None)
    frame = engine.newest_frame(camera)
    if not (state and frame) or state.status not in ("ok", "ended"):
        raise InputError((state and state.message) or "This camera has no picture yet.")
    return frame
