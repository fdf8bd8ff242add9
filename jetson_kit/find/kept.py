"""What a search keeps for a week: the model's answers, and the pictures of what it found."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from threading import Event

from jetson_kit.backoff import Backoff
from jetson_kit.client.api import Client, PreparedMedia
from jetson_kit.client.errors import RefusedError, ServerUnavailableError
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

_TRIES = 4
_MOST_FAILED_IN_A_ROW = 5
_ASKED = {"alert", "clues", "think", "max_pixels"}


class KeptAnswers:
    """Asks about a view once, whatever the threshold, and one view at a time.

    Its requests are not marked urgent, so the gateway serves every live check before them.
    """

    def __init__(self, folder: Path, client: Client, url: str | None, stop: Event) -> None:
        self.calls = self.unanswered = 0
        self._client, self._stop = client, stop
        self._failing: set[str] = set()
        server = server_identity(url, client.model)
        self._saved = SavedAnswers(folder / "answers.sqlite3", server, kept_s=KEPT_S)

    @property
    def reused(self) -> int:
        return self._saved.reused

    def answer(self, rule: Rule, view: View) -> Judgement:
        """A frame with no usable answer is unknown, and is asked again by the next search."""
        try:
            shown = [digest := _digest(view), view.region, rule.model_dump(include=_ASKED)]
        except InputError as error:
            return Judgement("unknown", reason=error.message)

        def look(place: Corners | None) -> Judgement:
            if kept := self._saved.get([*shown, place]):
                return kept if kept.score is None else scored(kept.score, rule.threshold)
            self.calls += 1
            try:
                judgement = self._ask(rule, view.media(place))
            except (RefusedError, InputError) as error:
                judgement = Judgement("unknown", reason=" ".join([error.message, *error.evidence]))
                self._give_up_on(digest, judgement, is_the_servers=True)
            else:
                if judgement.verdict == "unknown":
                    self._give_up_on(digest, judgement, is_the_servers=False)
                else:
                    self._failing.clear()
                    self._saved.put([*shown, place], judgement)
            return judgement

        return with_close_ups(rule, view.places, look)

    def close(self) -> None:
        self._saved.close()

    def _ask(self, rule: Rule, media: PreparedMedia) -> Judgement:
        pauses = Backoff(0.5, 5.0)
        for _ in range(_TRIES - 1):
            try:
                return judge(self._client, rule, media)
            except (ServerUnavailableError, RefusedError) as error:
                is_ours = isinstance(error, RefusedError) and error.status < 500
                if is_ours or self._stop.wait(pauses.next_pause()):
                    raise
        return judge(self._client, rule, media)

    def _give_up_on(self, frame: str, judgement: Judgement, *, is_the_servers: bool) -> None:
        """A search that gets nowhere ends early. Some unclear frames in a long one do not."""
        self.unanswered += 1
        self._failing.add(frame)
        has_none = self.unanswered == self.calls + self.reused
        if len(self._failing) >= _MOST_FAILED_IN_A_ROW and (is_the_servers or has_none):
            raise no_answers([judgement.reason])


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


def no_answers(evidence: Sequence[str]) -> ServerError:
    return ServerError(
        "The model gives no usable answers.",
        evidence=evidence,
        next_step="ask a plain yes-or-no question, or read jetson-cosmos logs",
    )


def _digest(view: View) -> str:
    """Of the pixels, so that an answer outlasts a move of its file, and never an edit."""
    digest = hashlib.sha256()
    for frame in view.frames:
        picture = frame.picture()
        digest.update(repr(picture.size).encode())
        # In strips, since `tobytes` makes two copies of what it is given.
        for top in range(0, picture.height, 64):
            strip = picture.crop((0, top, picture.width, min(top + 64, picture.height)))
            digest.update(strip.tobytes())
    return digest.hexdigest()
