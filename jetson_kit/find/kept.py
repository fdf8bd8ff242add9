"""What a search keeps for a week: the model's answers, and the pictures of what it found."""

import hashlib
import os
import time
from contextlib import suppress
from pathlib import Path

from jetson_kit.backoff import Backoff
from jetson_kit.client.api import Client, PreparedMedia
from jetson_kit.client.errors import RefusedError, ServerUnavailableError, SilentServerError
from jetson_kit.errors import InputError, ServerError
from jetson_kit.evaluation.saved_answers import SavedAnswers, server_identity
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.files import write_atomically
from jetson_kit.units import MIB
from jetson_kit.watch.checking.checks import Judgement, judge, scored
from jetson_kit.watch.checking.views import View, with_close_ups
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import Corners

KEPT_S = 7 * 86_400
MOST_PICTURE_BYTES = 200 * MIB
"""Of earlier searches. The pictures of the one that runs are never deleted for room."""

_SILENCE_S = 120.0
# An engine that restarts takes some minutes, and the gateway says so.
_WAIT_FOR_A_START_S = 600.0
_TRIES = 4
_MOST_FAILED_IN_A_ROW = 5
_ASKED = {"alert", "clues", "think", "max_pixels"}


class KeptAnswers:
    """Asks about a view once, whatever the threshold, and one view at a time.

    Its requests are not marked urgent, so the gateway serves every live check before them.
    """

    def __init__(self, folder: Path, url: str | None, model: str | None, emit: Emit) -> None:
        self.calls = self.unanswered = 0
        self._client = Client(
            url, model=model, timeout=_SILENCE_S, wait=_WAIT_FOR_A_START_S, emit=emit
        )
        self._failed = 0
        try:
            server = server_identity(url, self._client.model)
            self._saved = SavedAnswers(folder / "answers.sqlite3", server, kept_s=KEPT_S)
        except BaseException:
            self._client.close()
            raise

    @property
    def reused(self) -> int:
        return self._saved.reused

    def answer(self, rule: Rule, view: View) -> Judgement:
        """A frame with no usable answer is unknown, and is asked again by the next search."""
        try:
            shown = [_digest(view), view.region, rule.model_dump(include=_ASKED)]
        except InputError as error:
            return Judgement("unknown", reason=error.message)

        def look(place: Corners | None) -> Judgement:
            if kept := self._saved.get([*shown, place]):
                return kept if kept.score is None else scored(kept.score, rule.threshold)
            judgement = self._ask(rule, view.media(place))
            if judgement.verdict == "unknown":
                self.unanswered += 1
            else:
                self._saved.put([*shown, place], judgement)
            return judgement

        return with_close_ups(rule, view.places, look)

    def close(self) -> None:
        self._saved.close()
        self._client.close()

    def _ask(self, rule: Rule, media: PreparedMedia) -> Judgement:
        self.calls += 1
        pauses, tries = Backoff(0.5, 5.0), 0
        while True:
            try:
                judgement, self._failed = judge(self._client, rule, media), 0
                return judgement
            except ServerError as error:
                tries += 1
                is_our_fault = isinstance(error, RefusedError) and error.status < 500
                if tries < _TRIES and not is_our_fault and not isinstance(error, SilentServerError):
                    time.sleep(pauses.next_pause())
                    continue
                self._failed += 1
                is_away = isinstance(error, ServerUnavailableError | SilentServerError)
                if is_away or self._failed >= _MOST_FAILED_IN_A_ROW:
                    raise
                return Judgement("unknown", reason=error.message)


class KeptPictures:
    def __init__(self, folder: Path, emit: Emit) -> None:
        self._folder, self._emit = folder / "pictures", emit
        self._has_warned = False
        self._delete_old()

    def save(self, jpeg: bytes) -> Path | None:
        path = self._folder / f"{hashlib.sha256(jpeg).hexdigest()[:20]}.jpg"
        try:
            if path.exists():
                os.utime(path)
            else:
                write_atomically(path, jpeg, mode=0o640)
        except OSError as error:
            if not self._has_warned:
                self._emit(WarningEvent(f"No pictures are saved: {path.parent}: {error.strerror}."))
            self._has_warned = True
            return None
        return path

    def _delete_old(self) -> None:
        # Another search may be deleting them too.
        with suppress(OSError):
            files = [(path.stat(), path) for path in self._folder.glob("*.jpg")]
            room = MOST_PICTURE_BYTES
            for status, path in sorted(files, key=lambda file: -file[0].st_mtime):
                room -= status.st_size
                if room < 0 or status.st_mtime < time.time() - KEPT_S:
                    path.unlink()


def _digest(view: View) -> str:
    """Of the pixels, so that an answer outlasts a move of its file, and never an edit."""
    digest = hashlib.sha256()
    for frame in view.frames:
        picture = frame.picture()
        digest.update(repr(picture.size).encode())
        digest.update(picture.tobytes())
    return digest.hexdigest()
