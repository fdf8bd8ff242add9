"""`watch --check`: reach each camera and output, and draw the regions. No model is needed."""

import io
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait
from concurrent.futures import TimeoutError as FutureTimeout
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle
from pathlib import Path

from PIL import Image, ImageDraw

from jetson_kit.errors import HostError, InputError
from jetson_kit.events import Emit, Note
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import Home
from jetson_kit.media.cameras import LONGEST_KEY_FRAME_WAIT_S, SILENCE_S, Camera
from jetson_kit.media.drawing import label_picture
from jetson_kit.media.frames import frame_of, picture_of, with_aspect
from jetson_kit.media.recordings import recorded_frames
from jetson_kit.watch.clock import utc_now
from jetson_kit.watch.history.folders import watcher_folder
from jetson_kit.watch.names import slug
from jetson_kit.watch.outputs import probe_outputs
from jetson_kit.watch.run import watcher_name
from jetson_kit.watch.sampling.blindness import DESCRIPTIONS, BlindnessDetector
from jetson_kit.watch.sampling.change import Shrinker, watched_cells
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.regions import WHOLE, Region, outline
from jetson_kit.watch.settings.sources import WatchedSource, find_sources, without_browsers
from jetson_kit.watch.threads import start_thread

# Distinct to colour-blind eyes (Okabe and Ito).
_COLOURS = ("#E69F00", "#56B4E9", "#009E73", "#F0E442", "#CC79A7", "#D55E00")
_IGNORED = "#BBBBBB"
_AT_ONCE = 4
_PATIENCE_S = 5.0


@dataclass(frozen=True)
class Reached:
    name: str
    ok: bool
    message: str
    picture: Path | None = None
    size: tuple[int, int] | None = None
    next_step: str | None = None

    def document(self) -> dict[str, object]:
        picture = {"picture": str(self.picture), "size": self.size} if self.picture else {}
        return {"name": self.name, "ok": self.ok, "message": self.message, **picture}


def check_cameras(settings: WatchSettings, folder: Path, emit: Emit) -> Iterator[Reached]:
    sources = find_sources(without_browsers(settings.camera, emit), folder)
    pictures = watcher_folder(Home.current(), watcher_name(settings)) / "check"
    for start in range(0, len(sources), _AT_ONCE):
        grabs = [(source, _grab_soon(source)) for source in sources[start : start + _AT_ONCE]]
        for source, grab in grabs:
            try:
                picture = _awaited(grab, source, emit)
            except InputError as error:
                yield Reached(source.name, False, error.message, next_step=error.next_step)
            except FutureTimeout:
                yield Reached(source.name, False, f"{source.name} gave no picture.")
            else:
                rules = [rule for rule in settings.rule if rule.covers(source.settings)]
                yield _saved(source, rules, picture, pictures / f"{slug(source.name)}.jpg")


def check_outputs(settings: WatchSettings, folder: Path) -> Iterator[Reached]:
    for name, ok, message in probe_outputs(settings, watcher_name(settings), folder):
        yield Reached(name, ok, message)


def raise_for_failures(cameras: Sequence[Reached], outputs: Sequence[Reached]) -> None:
    for what, rows, error in (("camera", cameras, InputError), ("output", outputs, HostError)):
        if failed := [row for row in rows if not row.ok]:
            raise error(
                f"The check failed for {what} {', '.join(row.name for row in failed)}.",
                next_step=failed[0].next_step or f"check the {what}'s address, login and network",
            )


def draw_regions(picture: Image.Image, source: WatchedSource, rules: Sequence[Rule]) -> Image.Image:
    names: dict[Region, list[str]] = {}
    for rule in rules:
        names.setdefault(rule.region or source.settings.region, []).append(rule.name)
    shapes = [(region, "ignored", _IGNORED) for region in source.settings.ignore]
    shapes += [(r, ", ".join(names[r]), ink) for r, ink in zip(names, cycle(_COLOURS))]
    drawn, line = picture.convert("RGB"), max(2, round(max(picture.size) / 400))
    for region, label, colour in shapes:
        points = [(x * (drawn.width - 1), y * (drawn.height - 1)) for x, y in outline(region)]
        ImageDraw.Draw(drawn).polygon(points, outline=colour, width=line)
        tag = label_picture(label, 7 * line, "black", colour)
        x, y = (
            min(points, key=sum) if label == "ignored" else max(points, key=lambda p: p[1] - p[0])
        )
        corner = min(x, drawn.width - tag.width), y - tag.height * (label != "ignored")
        drawn.paste(tag, (max(0, round(corner[0])), max(0, round(corner[1]))))
    return drawn


def _grab_soon(source: WatchedSource) -> Future[Image.Image]:
    """In a daemon thread, so that Ctrl-C does not wait for a camera that hangs."""
    future: Future[Image.Image] = Future()

    def grab() -> None:
        try:
            picture = _grab(source)
            if aspect := source.settings.aspect_ratio:
                picture = picture_of(with_aspect(frame_of(picture), aspect))
            future.set_result(picture)
        except Exception as error:
            future.set_exception(error)

    start_thread(grab, "grab")
    return future


def _awaited(grab: Future[Image.Image], source: WatchedSource, emit: Emit) -> Image.Image:
    """A camera that says why it has no picture yet gets longer."""
    camera = source.origin
    if not wait([grab], _PATIENCE_S).done and isinstance(camera, Camera) and camera.hold_up:
        emit(Note(f"Waiting for {source.name}. {camera.hold_up}"))
    if not wait([grab], 3 * SILENCE_S).done and isinstance(camera, Camera) and camera.hold_up:
        wait([grab], LONGEST_KEY_FRAME_WAIT_S)
    return grab.result(0)


def _grab(source: WatchedSource) -> Image.Image:
    if isinstance(source.origin, Path):
        with closing(recorded_frames(source.origin)) as frames:
            return picture_of(next(frames)[0])
    assert source.origin is not None
    return source.origin.grab()


def _saved(
    source: WatchedSource, rules: Sequence[Rule], picture: Image.Image, path: Path
) -> Reached:
    jpeg = io.BytesIO()
    draw_regions(picture, source, rules).save(jpeg, "JPEG", quality=88)
    try:
        write_atomically(path, jpeg.getvalue(), mode=0o640)
    except OSError as error:
        raise HostError(
            f"Cannot write {path}: {error.strerror}.",
            next_step="check its permissions and the disk",
        ) from error
    message = f"{picture.width}x{picture.height}"
    detector = BlindnessDetector(watched_cells(WHOLE, source.settings.ignore), live=False)
    if blindness := detector.see(Shrinker().cells(Frame(picture, utc_now(), 0).video()), 0, int):
        message += f", but it {DESCRIPTIONS[blindness]}"
    return Reached(source.name, True, message, path, picture.size)
