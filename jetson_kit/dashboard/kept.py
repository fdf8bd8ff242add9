"""The stored pictures that the page shows, each by one id, wherever it is kept."""

import io
import re
from datetime import datetime

from PIL import Image

from jetson_kit.dashboard.labels import LabelStore
from jetson_kit.errors import InputError
from jetson_kit.watch.history.reader import History
from jetson_kit.watch.journal.reader import JournalReader

IN_JOURNAL = "journal:"
"""Starts the id of a journal's frame. An alert's picture has the alert's id."""

_QUALITY = 75


class KeptPictures:
    def __init__(self, history: History, journal: JournalReader, labels: LabelStore) -> None:
        self._history, self._journal, self._labels = history, journal, labels

    def jpeg(self, picture_id: str) -> bytes:
        """The whole frame, with nothing drawn on it."""
        if (labelled := self._labels.path_of(picture_id)).exists():
            return labelled.read_bytes()
        if picture_id.startswith(IN_JOURNAL):
            jpeg = self._journal.jpeg(picture_id.removeprefix(IN_JOURNAL))
        else:
            alert = self._history.alert(picture_id)
            jpeg = alert.evidence.read_bytes() if alert and alert.evidence else None
        if jpeg is None:
            raise InputError("That picture is no longer kept.")
        return jpeg


def small_picture(jpeg: bytes, edge: int) -> Image.Image:
    """It is decoded at a half or less where that is enough, which saves most of the memory."""
    try:
        picture = Image.open(io.BytesIO(jpeg), formats=["JPEG"])
        picture.thumbnail((edge, edge), Image.Resampling.BILINEAR, reducing_gap=1)
        picture.load()
    except OSError as error:
        raise InputError("That picture is damaged.") from error
    return picture


def small_jpeg(jpeg: bytes, edge: int) -> bytes:
    small = io.BytesIO()
    small_picture(jpeg, edge).save(small, "JPEG", quality=_QUALITY)
    return small.getvalue()


def file_name(time: datetime, *names: str, suffix: str = ".jpg") -> str:
    """For a download: 2026-05-04_18-30-05_gate_person.jpg, by the board's local time."""
    words = ["-".join(re.findall(r"\w+", name))[:40] for name in names]
    return "_".join([f"{time.astimezone():%Y-%m-%d_%H-%M-%S}", *filter(None, words)]) + suffix
