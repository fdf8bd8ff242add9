"""Shortening a conversation that has outgrown the plan. Chat clients resend all of it each time.

Older media goes first, then the oldest turns, and the newest media last, since the questions are
about it. The system prompt, the last question and the newest message always stay.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from jetson_kit.gateway.arranging import LEFT_OUT, MAX_PICTURES, thinned
from jetson_kit.gateway.payloads import PICTURE, VIDEO, media_parts, text_part
from jetson_kit.gateway.refusals import Json
from jetson_kit.planning.limits import Limits

_RESULT_ROLES = ("tool", "function")


@dataclass(frozen=True)
class _Cut:
    messages: range
    only_media: bool = False


class Conversation:
    """`messages` has had its system messages merged. It is never changed."""

    def __init__(self, messages: list[Json], limits: Limits) -> None:
        self._given, self._frame_notes = messages, list[str]()
        self._messages = self._within_media_limits(limits)
        self._cuts = _possible_cuts(self._messages)

    @property
    def can_be_cut(self) -> bool:
        return bool(self._cuts)

    def longest(self) -> list[Json]:
        return self._after(0)

    def shortest(self) -> list[Json]:
        return self._after(len(self._cuts))

    async def longest_that(self, fits: Callable[[list[Json]], Awaitable[bool]]) -> list[Json]:
        """The shortest, if none fits. It bisects, since each try may ask the engine to count."""
        low, high = 0, len(self._cuts)
        while low < high:
            middle = (low + high) // 2
            low, high = (low, middle) if await fits(self._after(middle)) else (middle + 1, high)
        return self._after(low)

    def notes(self, kept: list[Json]) -> list[str]:
        """What `kept` lacks, for the header."""
        gone = {"message": len(self._given) - len(kept)}
        for name, kind in (("picture", PICTURE), ("video", VIDEO)):
            gone[name] = _count(self._given, kind) - _count(kept, kind)
        gone["picture"] -= self._thinned_out
        return self._frame_notes + [
            f"{count} earlier {name}{'s' * (count > 1)} left out"
            for name in ("picture", "video", "message")
            if (count := gone[name])
        ]

    def _after(self, cuts: int) -> list[Json]:
        made = self._cuts[:cuts]
        bare = {index for cut in made if cut.only_media for index in cut.messages}
        gone = {index for cut in made if not cut.only_media for index in cut.messages}
        return [
            _with_notes(message, PICTURE, VIDEO) if index in bare else message
            for index, message in enumerate(self._messages)
            if index not in gone
        ]

    def _within_media_limits(self, limits: Limits) -> list[Json]:
        """The newest media has the first claim. What the last question may not hold is refused."""
        places, pictures = limits.max_images, max(MAX_PICTURES, limits.max_images)
        has_video, is_earlier, self._thinned_out = False, False, 0
        kept: list[Json] = []
        for message in reversed(self._given):
            if clips := len(media_parts(message, VIDEO)):
                if has_video or (is_earlier and (clips > 1 or not limits.max_video_pixels)):
                    message = _with_notes(message, VIDEO)
                has_video = True
            if count := len(media_parts(message, PICTURE)):
                if min(places, pictures) < 1:
                    if is_earlier or limits.max_images:
                        message = _with_notes(message, PICTURE)
                elif count > pictures:
                    message = thinned(message, pictures)
                    self._thinned_out += count - pictures
                    self._frame_notes.append(f"{count} pictures thinned evenly to {pictures}")
                places, pictures = places - 1, pictures - count
            kept.append(message)
            is_earlier |= message["role"] == "user"
        return kept[::-1]


def _possible_cuts(messages: list[Json]) -> list[_Cut]:
    roles = [message["role"] for message in messages]
    first = int(roles[0] == "system")
    questions = [index for index, role in enumerate(roles) if role == "user"]
    last_question = questions[-1] if questions else first - 1
    # A whole turn goes at once, since some templates need the roles to alternate. After the last
    # question, each tool call goes with its results.
    turns = sorted({first, *questions}) if questions else []
    steps = [n for n in range(last_question + 1, len(roles)) if roles[n] not in _RESULT_ROLES]
    spans = [span for starts in (turns, steps) for span in map(range, starts, starts[1:])]
    with_media = [index for span in spans for index in span if media_parts(messages[index])]
    cuts = [_Cut(range(n, n + 1), only_media=True) for n in with_media] + list(map(_Cut, spans))
    newest = max((n for n, message in enumerate(messages) if media_parts(message)), default=-1)
    return sorted(cuts, key=lambda cut: newest in cut.messages)


def _with_notes(message: Json, *kinds: str) -> Json:
    """With one note for each run of that media."""
    parts: list[Json] = []
    for part in message["content"]:
        if part["type"] not in kinds:
            parts.append(part)
        elif parts[-1:] != [note := text_part(LEFT_OUT[part["type"]])]:
            parts.append(note)
    return {**message, "content": parts}


def _count(messages: list[Json], kind: str) -> int:
    return sum(len(media_parts(message, kind)) for message in messages)
