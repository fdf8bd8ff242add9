"""What a check shows the model: the whole region, and with `zoom` its close-ups."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import replace

from PIL import Image

from jetson_kit.client.api import Client, PreparedMedia
from jetson_kit.watch.checking.checks import Judgement, judge, prepare
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import WHOLE, Corners, Region, close_up

# A close-up is enlarged to this, or a person in it would still be smaller than one token. One
# size for all also spares the engine a compilation for each new shape.
_CLOSE_UP_PIXELS = 640 * 360


class View:
    """Rules that share a view send the same bytes, so the engine encodes each picture once."""

    def __init__(
        self,
        frames: Sequence[Frame],
        region: Region,
        max_pixels: int,
        places: Sequence[Corners] = (),
    ) -> None:
        """`frames` is one frame, or the frames of a window followed by the frame itself."""
        self.frame, self.region, self.places = frames[-1], region, tuple(places)
        self.frames, self._max_pixels = frames[:-1] or frames, max_pixels
        self._prepared: dict[Corners | None, PreparedMedia] = {}
        self._preparing = threading.Lock()

    def media(self, place: Corners | None = None) -> PreparedMedia:
        with self._preparing:
            if place not in self._prepared:
                self._prepared[place] = self._prepare(place)
            return self._prepared[place]

    def _prepare(self, place: Corners | None) -> PreparedMedia:
        if place is None:
            return prepare(self.frames, self.region, self._max_pixels)
        frames = self.frames if len(self.frames) > 1 else [self.frame]
        return prepare([replace(f, pixels=self._close_up(f, place)) for f in frames], WHOLE)

    def _close_up(self, frame: Frame, place: Corners) -> Image.Image:
        pixels = min(self._max_pixels, _CLOSE_UP_PIXELS)
        return close_up(frame.picture(), self.region, place, pixels)


def examine(client: Client, rule: Rule, view: View) -> Judgement:
    return with_close_ups(rule, view.places, lambda place: judge(client, rule, view.media(place)))


def with_close_ups(
    rule: Rule, places: Sequence[Corners], look: Callable[[Corners | None], Judgement]
) -> Judgement:
    """A close-up can raise an alert. It says nothing of the rest, so it never clears one.

    `look` judges a place, or the whole region for None.
    """
    verdict = look(None)
    for place in places if rule.zoom and verdict.verdict != rule.when else ():
        close = look(place)
        if close.verdict == rule.when:
            return replace(close, close_up=place, reason=f"In a close-up: {close.reason}")
        if close.verdict == "unknown":
            verdict = close
    return verdict
