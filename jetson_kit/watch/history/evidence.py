"""The pictures and clips of a watcher's alerts, under one size cap."""

import io
import threading
from contextlib import suppress
from pathlib import Path

from PIL import Image

from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.files import write_atomically
from jetson_kit.media.drawing import draw_outline
from jetson_kit.watch.events import AlertRaised, CheckResult
from jetson_kit.watch.names import slug
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings.regions import WHOLE, outline

_JPEG_QUALITY = 88
_PICTURE_EDGE = 1280
# Programs that read the folder expect undrawn JPEGs only, so the rest has a folder inside it.
_REVIEW = "review"
_TIME = f"{'[0-9]' * 8}T{'[0-9]' * 6}Z_"


class Evidence:
    """Files are named TIME_CAMERA_RULE_ID.WATCHER.KIND. No other file is counted or deleted."""

    def __init__(self, folder: Path, watcher: str, most_bytes: int, emit: Emit) -> None:
        self._folder, self._watcher, self._most_bytes = folder, slug(watcher), most_bytes
        self._emit = emit
        self._lock = threading.Lock()

    def save_frame(self, check: CheckResult, frame: Frame) -> Path | None:
        if not self._most_bytes:
            return None
        jpeg = frame.jpeg(quality=_JPEG_QUALITY)
        if len(jpeg) > self._most_bytes:
            self._emit(WarningEvent("No evidence is saved: one frame is larger than its max_size."))
            return None
        return self._save(self._folder / self._name(check, "alert.jpg"), jpeg)

    def save_picture(self, alert: AlertRaised) -> Path | None:
        """The frame with its region drawn, at a size for a phone. It may be the evidence itself."""
        if not (evidence := alert.check.evidence):
            return None
        picture = alert.frame.picture()
        if (scale := _PICTURE_EDGE / max(picture.size)) < 1:
            width, height = (max(1, round(side * scale)) for side in picture.size)
            picture = picture.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)
        elif alert.region == WHOLE:
            return evidence
        if alert.region != WHOLE:
            picture = draw_outline(picture, outline(alert.region), alert.check.rule.name)
        picture.save(jpeg := io.BytesIO(), "JPEG", quality=_JPEG_QUALITY)
        path = self._folder / _REVIEW / self._name(alert.check, "region.jpg")
        return self._save(path, jpeg.getvalue()) or evidence

    def save_clip(self, check: CheckResult, mp4: bytes) -> Path | None:
        return self._save(self._folder / _REVIEW / self._name(check, "clip.mp4"), mp4)

    def _name(self, check: CheckResult, kind: str) -> str:
        names = "_".join(map(slug, (check.source, check.rule.name, (check.id or "")[:8])))
        return f"{check.time:%Y%m%dT%H%M%SZ}_{names}.{self._watcher}.{kind}"

    def _save(self, path: Path, content: bytes) -> Path | None:
        try:
            with self._lock:
                if not self._make_room(path, len(content)):
                    return None
                write_atomically(path, content, mode=0o640)
        except OSError as error:
            self._emit(WarningEvent(f"No evidence is saved: {self._folder}: {error.strerror}."))
            return None
        return path

    def _make_room(self, new: Path, needed: int) -> bool:
        """Delete the files of the oldest alerts. A clip never displaces a newer alert's frame."""
        alerts: dict[str, list[tuple[int, int, Path]]] = {}
        for path in self._own_files():
            with suppress(FileNotFoundError):
                status = path.stat()
                files = alerts.setdefault(path.name.partition(".")[0], [])
                files.append((status.st_mtime_ns, status.st_size, path))
        stem = new.name.partition(".")[0]
        if new.parent != self._folder and stem not in alerts:
            return False
        may_delete = stem not in alerts
        for name, files in sorted(alerts.items(), key=lambda item: min(item[1]), reverse=True):
            needed += sum(size for _, size, _ in files)
            if needed > self._most_bytes:
                if not may_delete:
                    return False
                for _, _, path in files:
                    path.unlink(missing_ok=True)
            may_delete |= name == stem
        return True

    def _own_files(self) -> list[Path]:
        frames = [
            path
            for path in self._folder.glob(f"{_TIME}*.alert.jpg")
            # Before files had a watcher's name, the cap covered every frame in the folder.
            if path.name.split(".")[1:-2] in ([self._watcher], [])
        ]
        return [*frames, *(self._folder / _REVIEW).glob(f"{_TIME}*.{self._watcher}.*.*")]
