"""The pictures and clips of a watcher's alerts, under one size cap."""

import io
import os
import time
from collections import OrderedDict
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
_LATER_NS = 1_000_000
_TIME = f"{'[0-9]' * 8}T{'[0-9]' * 6}Z_"


class Evidence:
    """Files are named TIME_CAMERA_RULE_ID.WATCHER.KIND. No other file is counted or deleted."""

    def __init__(self, folder: Path, watcher: str, most_bytes: int, emit: Emit) -> None:
        self._folder, self._watcher, self._most_bytes = folder, slug(watcher), most_bytes
        self._emit = emit
        self.error: str | None = None
        """Why the last file could not be saved."""
        self._alerts = OrderedDict[str, dict[Path, int]]()
        """The sizes of each alert's files, in the order in which the alerts were saved."""
        self._bytes = self._newest_ns = 0
        self._listed_at: list[int] | None = None

    def save_frame(self, check: CheckResult, frame: Frame) -> Path | None:
        """A late alert whose frame a power cut tore has no pixels."""
        if not self._most_bytes or frame.pixels == b"":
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
        areas = {alert.check.rule.name: alert.region, "close-up": alert.check.close_up or WHOLE}
        areas = {label: area for label, area in areas.items() if area != WHOLE}
        if (scale := _PICTURE_EDGE / max(picture.size)) < 1:
            width, height = (max(1, round(side * scale)) for side in picture.size)
            picture = picture.resize((width, height), Image.Resampling.BILINEAR, reducing_gap=1)
        elif not areas:
            return evidence
        for label, area in areas.items():
            picture = draw_outline(picture, outline(area), label)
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
            self._list_files()
            if not self._make_room(path, len(content)):
                return None
            write_atomically(path, content, mode=0o640)
            # Files' times keep the order through a restart, so they rise whatever the clock says.
            self._newest_ns = max(time.time_ns(), self._newest_ns + _LATER_NS)
            with suppress(OSError):
                os.utime(path, ns=(self._newest_ns, self._newest_ns))
            self._count(path, len(content))
        except OSError as error:
            text = f"No evidence is saved: {self._folder}: {error.strerror}."
            if text != self.error:
                self._emit(WarningEvent(text))
            self.error = text
            return None
        finally:
            self._listed_at = self._listed_at and self._folder_times()
        self.error = None
        return path

    def _make_room(self, new: Path, needed: int) -> bool:
        """Delete the files of the oldest alerts. A clip never displaces a newer alert's frame."""
        own = _alert_of(new)
        if new.parent != self._folder and own not in self._alerts:
            return False
        over, oldest = self._bytes + needed - self._most_bytes, []
        for name, files in self._alerts.items():
            if over <= 0:
                break
            if name == own:
                return False
            over -= sum(files.values())
            oldest.append(name)
        for name in oldest:
            for path in self._alerts[name]:
                path.unlink(missing_ok=True)
            self._bytes -= sum(self._alerts.pop(name).values())
        return True

    def _count(self, path: Path, size: int) -> None:
        files = self._alerts.setdefault(_alert_of(path), {})
        self._bytes += size - files.get(path, 0)
        files[path] = size

    def _list_files(self) -> None:
        """Only at first, and when somebody else has added or deleted a file."""
        if (times := self._folder_times()) == self._listed_at:
            return
        found = []
        for path in self._own_files():
            with suppress(FileNotFoundError):
                status = path.stat()
                found.append((status.st_mtime_ns, path.name, status.st_size, path))
        self._alerts.clear()
        self._bytes, self._listed_at = 0, times
        for saved_ns, _, size, path in sorted(found):
            self._count(path, size)
            self._newest_ns = saved_ns

    def _folder_times(self) -> list[int]:
        folders = self._folder, self._folder / _REVIEW
        return [each.stat().st_mtime_ns if os.path.isdir(each) else 0 for each in folders]

    def _own_files(self) -> list[Path]:
        frames = [
            path
            for path in self._folder.glob(f"{_TIME}*.alert.jpg")
            # Before files had a watcher's name, the cap covered every frame in the folder.
            if path.name.split(".")[1:-2] in ([self._watcher], [])
        ]
        return [*frames, *(self._folder / _REVIEW).glob(f"{_TIME}*.{self._watcher}.*.*")]


def _alert_of(path: Path) -> str:
    return path.name.partition(".")[0]
