"""From the answers about a clip's windows to one answer.

What needs no judgement is done here: timelines and lists are joined, and a yes or no says where it
holds. The model gets the rest as notes, in as many rounds as its context demands.
"""

import json
import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from jetson_kit.client.answers import Answer, Piece, Window, total_usage
from jetson_kit.client.errors import InvalidAnswerError, TooLongError
from jetson_kit.client.question import Question, media_tokens
from jetson_kit.client.session import AnswerStream, ChatSession
from jetson_kit.client.timeline import is_timeline, moment_s, moments, span_text
from jetson_kit.events import Emit, Note, WarningEvent

if TYPE_CHECKING:
    from jetson_kit.client.schema import Schema

_PROMPT = (
    "These notes cover one video, part by part. Each answers a question for its own part.\n\n"
    "{notes}\n\n"
    "Now answer once for the whole video. What happens in any part happens in the video, and the "
    "last part shows how it ends. Copy times as they are written. Do not mention parts or notes."
    "\n\nQuestion: {question}"
)
_TOKENS_BY_DEFAULT = 1024
_FEWEST_TOKENS = 128
_TITLE_TOKENS = 24
_SPANS_NAMED = 8
_JOINED_WITHIN_S = 1.0
_VERDICT = re.compile(r"\W*(yes|no)(?:\s*(?:[,.;:!*]|- |\n)[\s*.]*|\Z)", re.IGNORECASE)
_ASKS_A_TIMELINE = re.compile(r"time ?line|time ?stamps|with (their|the) times", re.IGNORECASE)
_SIGHTINGS = {
    *("seen", "detected", "found", "present", "visible", "appears", "appeared", "any", "ever"),
    *("occurred", "happened", "fell", "fall", "collision", "incident", "violation", "damaged"),
}
_NOT_SIGHTINGS = {
    *("no", "not", "never", "without", "free", "avoided", "prevented"),
    *("all", "always", "throughout", "whole", "still", "start", "end", "first", "last", "final"),
}
_ABOUT_THE_WHOLE = re.compile(
    r"\b(always|never|whole|entire|throughout|all the time|at all times|remain\w*|stay\w*)\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class _Note:
    start_s: float
    end_s: float
    text: str

    def __str__(self) -> str:
        return f"{span_text(self.start_s, self.end_s)}: {self.text}"


class Merger:
    def __init__(self, session: ChatSession, question: Question, emit: Emit) -> None:
        self._session, self._emit = session, emit
        self._question = replace(question, think=False, fps=None)
        self._replies: list[Answer] = []

    def merged(self, windows: Sequence[Window], *, live: bool) -> AnswerStream:
        """Its `usage` is that of the merging alone."""
        if self._question.schema is not None:
            answer = yield from self._record(windows, self._question.schema)
        elif (text := _plain_join(windows, self._question.prompt)) is not None:
            answer = Answer(text)
        else:
            answer = yield from self._in_words(windows, live)
            return replace(answer, usage=total_usage(*self._replies))
        if live:
            yield Piece("answer", answer.answer)
        return replace(answer, usage=total_usage(*self._replies))

    def _in_words(self, windows: Sequence[Window], live: bool) -> AnswerStream:
        """A yes among answers such as "Nobody falls" is told first, and cannot be outvoted."""
        notes = _notes(windows, [window.reply.answer for window in windows])
        others = [note for note in notes if _verdict(note.text) != "yes"]
        if len(others) in (0, len(notes)):
            return (yield from self._by_model(self._question, notes, live=live))
        lead = f"{_where(windows, 'yes')}\nElsewhere: "
        if live:
            yield Piece("answer", lead)
        rest = yield from self._by_model(self._question, others, live=live)
        return replace(rest, answer=lead + rest.answer)

    def _record(self, windows: Sequence[Window], document: Any) -> AnswerStream:
        from jetson_kit.client.schema import Schema, as_text

        schema, records = Schema(document), [window.reply.data for window in windows]
        if (joined := _joined_list(records)) is not None and schema.accepts(joined):
            return Answer(as_text(joined), data=joined)
        if joined is not None:
            self._warn_of_choice("The list", joined)
        if all(isinstance(record, dict) for record in records):
            with suppress(InvalidAnswerError):
                data = yield from self._by_fields(windows, schema)
                if schema.accepts(data):
                    return Answer(as_text(data), data=data)
        elif _is_agreed(records):
            return Answer(as_text(records[0]), data=records[0])
        data = yield from self._model_record(windows, records, schema)
        return Answer(as_text(data), data=data)

    def _by_fields(
        self, windows: Sequence[Window], schema: "Schema"
    ) -> Generator[Piece, None, dict[str, Any]]:
        """The model sees no list that is joined here, so a timeline may outgrow its context."""
        records = [window.reply.data for window in windows]
        keys = list(dict.fromkeys(key for record in records for key in record))
        columns = {key: [record[key] for record in records if key in record] for key in keys}
        lists = {}
        for key, column in columns.items():
            if (joined := _joined_list(column)) is None:
                continue
            if schema.accepts({**next(each for each in records if key in each), key: joined}):
                lists[key] = joined
            else:
                self._warn_of_choice(key, joined)
        agreed = {key: column[0] for key, column in columns.items() if _is_agreed(column)}
        sightings = {key: True for key, column in columns.items() if _is_sighting(key, column)}
        settled = agreed | sightings | _sighting_times(records, list(sightings)) | lists
        if any(key not in settled for key in keys):
            rest = [{key: each[key] for key in each if key not in lists} for each in records]
            settled = (
                yield from self._model_record(windows, rest, schema.without(lists))
            ) | settled
        return {key: settled[key] for key in keys if key in settled} | settled

    def _warn_of_choice(self, name: str, joined: list[Any]) -> None:
        said = f"{name} has {len(joined)} entries in the whole clip, more than the schema allows"
        self._emit(WarningEvent(f"{said}, so the model chooses among them."))

    def _model_record(
        self, windows: Sequence[Window], records: list[Any], schema: "Schema"
    ) -> Generator[Piece, None, Any]:
        texts = [json.dumps(record, ensure_ascii=False) for record in records]
        question = replace(self._question, schema=schema.document)
        answer = yield from self._by_model(question, _notes(windows, texts), live=False)
        data = _with_noted_times(answer.data, records)
        return data if schema.accepts(data) else answer.data

    def _by_model(self, question: Question, notes: list[_Note], *, live: bool) -> AnswerStream:
        self._emit(Note("Merging the answers about the clip's windows into one."))
        bare = replace(question, prompt=_PROMPT + question.prompt, max_tokens=None)
        room = media_tokens(bare, self._session.served())
        room = max(_TOKENS_BY_DEFAULT if room is None else room, _FEWEST_TOKENS)
        while True:
            try:
                return (yield from self._folded(question, notes, room, live))
            except TooLongError:
                if (room := room // 2) < _FEWEST_TOKENS:
                    raise

    def _folded(
        self, question: Question, notes: list[_Note], room: int, live: bool
    ) -> AnswerStream:
        """Any two notes fit one request, so each round leaves fewer."""
        longest = room // 2 - _TITLE_TOKENS
        notes = [replace(each, text=part) for each in notes for part in _parts(each.text, longest)]
        brief = replace(question, max_tokens=min(question.max_tokens or longest, longest))
        while len(groups := list(_groups(notes, room))) > 1:
            notes = []
            for group in groups:
                text = group[0].text
                if len(group) > 1:
                    # A record that is cut off is no record.
                    asked = brief if question.schema is None else question
                    text = (yield from self._ask(asked, group, live=False)).answer
                notes.append(_Note(group[0].start_s, group[-1].end_s, _parts(text, longest)[0]))
        return (yield from self._ask(question, notes, live=live))

    def _ask(self, question: Question, notes: list[_Note], *, live: bool) -> AnswerStream:
        prompt = _PROMPT.format(notes="\n".join(map(str, notes)), question=question.prompt)
        asked = replace(question, prompt=prompt, temperature=question.temperature or 0)
        self._replies.append((yield from self._session.ask(asked, lambda _: [], live=live)))
        return self._replies[-1]


def _notes(windows: Sequence[Window], texts: Sequence[str]) -> list[_Note]:
    """Equal neighbours become one note, or a small model would go by the majority."""
    notes: list[_Note] = []
    for window, text in zip(windows, texts, strict=True):
        start_s = notes.pop().start_s if notes and notes[-1].text == text else window.start_s
        notes.append(_Note(start_s, window.end_s, text))
    return notes


def _cost(character: str) -> float:
    """In tokens, on the high side: Cosmos spends one on every digit."""
    is_cheap = character.isascii() and (character.isalpha() or character == " ")
    return 1 / 3 if is_cheap else 1


def _parts(text: str, most_tokens: int) -> list[str]:
    parts, tokens = [""], 0.0
    for word in re.findall(r"\s*\S{1,20}", text):
        cost = sum(map(_cost, word))
        if parts[-1] and tokens + cost > most_tokens:
            parts, tokens = [*parts, ""], 0
        parts[-1], tokens = parts[-1] + word, tokens + cost
    return parts


def _groups(notes: list[_Note], room: int) -> Iterator[list[_Note]]:
    group: list[_Note] = []
    tokens = 0.0
    for note in notes:
        cost = sum(map(_cost, str(note))) + 1
        if len(group) > 1 and tokens + cost > room:
            yield group
            group, tokens = [], 0
        group.append(note)
        tokens += cost
    yield group


def _plain_join(windows: Sequence[Window], prompt: str) -> str | None:
    """The answer in words, if it needs no model."""
    texts = [window.reply.answer for window in windows]
    if len(set(texts)) == 1 and not re.search(r"\d|\b(once|twice|one|two|three)\b", texts[0], re.I):
        return texts[0]
    if (events := _json_timeline(texts)) is not None:
        return json.dumps(events, ensure_ascii=False, indent=2)
    if _ASKS_A_TIMELINE.search(prompt) or 2 * sum(map(is_timeline, texts)) >= len(texts):
        notes = _notes(windows, texts)
        return "\n".join(note.text if is_timeline(note.text) else str(note) for note in notes)
    return _yes_and_no(windows, prompt)


def _json_timeline(texts: Sequence[str]) -> list[Any] | None:
    if not all("[" in text for text in texts):
        return None
    from jetson_kit.client.schema import json_in

    joined = _joined_list([next(json_in(text), None) for text in texts])
    return joined if any(moments(joined)) else None


def _yes_and_no(windows: Sequence[Window], prompt: str) -> str | None:
    """Where windows disagree, both verdicts are told, so that a short event is never outvoted."""
    verdicts = [_verdict(window.reply.answer) for window in windows]
    if not {"yes", "no"} <= set(verdicts) or 2 * verdicts.count("") > len(windows):
        return None
    order = ("no", "yes", "") if _ABOUT_THE_WHOLE.search(prompt) else ("yes", "no", "")
    return "\n".join(_where(windows, verdict) for verdict in order if verdict in verdicts)


def _verdict(text: str) -> str:
    return found[1].lower() if (found := _VERDICT.match(text)) else ""


def _where(windows: Sequence[Window], verdict: str) -> str:
    """The stretches that have this verdict, and the first one's reason."""
    verdicts = [_verdict(window.reply.answer) for window in windows]
    runs = [run for run in _notes(windows, verdicts) if run.text == verdict]
    spans = [f"from {span_text(run.start_s, run.end_s)}" for run in runs]
    more = f" and in {len(spans) - _SPANS_NAMED} more stretches" * (len(spans) > _SPANS_NAMED)
    first = windows[verdicts.index(verdict)].reply.answer
    why = first[found.end() :] if (found := _VERDICT.match(first)) else first
    where = f"{verdict.capitalize() or 'Unclear'}, {', '.join(spans[:_SPANS_NAMED])}{more}."
    return f"{where} {why[:1].upper()}{why[1:]}".strip()


def _is_agreed(values: Sequence[Any]) -> bool:
    """Equal counts may still have to be added up."""
    is_count = isinstance(values[0], int | float) and not isinstance(values[0], bool) and values[0]
    return not is_count and all(each == values[0] for each in values)


def _is_sighting(key: str, values: Sequence[Any]) -> bool:
    """`person_seen` in one window is true of the clip. `success` or `clear` needs judgement."""
    words = _words(key)
    is_named_so = bool(words & _SIGHTINGS) and not words & _NOT_SIGHTINGS
    return is_named_so and any(value is True for value in values)


def _words(key: str) -> set[str]:
    return set(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key).lower()))


def _sighting_times(records: Sequence[dict[str, Any]], sightings: list[str]) -> dict[str, Any]:
    """A schema makes every window give a time. Only those that saw the thing know it."""
    if len(sightings) != 1:
        return {}
    saw = [record for record in records if record.get(sightings[0]) is True]
    # With a second yes-or-no field, a time may belong to either.
    if sum(isinstance(value, bool) for value in saw[0].values()) > 1:
        return {}
    times = {}
    for key in saw[0]:
        known = [each[key] for each in saw if moment_s(key, each.get(key)) is not None]
        if known and _words(key) & {"last", "end", "stop", "until"}:
            times[key] = known[-1]
        elif known and (len(known) == 1 or _words(key) & {"first", "start", "begin", "onset"}):
            times[key] = known[0]
    return times


def _joined_list(lists: Sequence[Any]) -> list[Any] | None:
    """None unless they are lists of words or objects. Numbers may be a box or a position."""
    if not all(isinstance(each, list) for each in lists):
        return None
    if not all(isinstance(entry, str | dict) for each in lists for entry in each):
        return None
    joined: list[Any] = []
    earlier: set[str] = set()
    for entries in lists:
        new = [entry for entry in entries if json.dumps(entry, sort_keys=True) not in earlier]
        if joined and new and (whole := _continued(joined[-1], new[0])):
            joined[-1], new = whole, new[1:]
        joined += new
        earlier.update(json.dumps(entry, sort_keys=True) for entry in entries)
    return joined


def _continued(first: Any, second: Any) -> dict[str, Any] | None:
    """One event for two, if a window's edge cut it."""
    if not (isinstance(first, dict) and isinstance(second, dict) and first.keys() == second.keys()):
        return None
    times = {key: (moment_s(key, first[key]), moment_s(key, second[key])) for key in first}
    timed = sorted((a, b, key) for key, (a, b) in times.items() if a is not None and b is not None)
    if len(timed) != 2:
        return None
    (_, resumed_s, start), (ended_s, _, end) = timed
    is_same = all(first[key] == second[key] for key in first if key not in (start, end))
    is_next = abs(resumed_s - ended_s) <= _JOINED_WITHIN_S
    return {**first, end: second[end]} if is_same and is_next else None


def _with_noted_times(data: Any, records: Sequence[Any]) -> Any:
    """The model chooses among the times that the kit worked out, and cannot make one up."""
    noted = [(key, seconds, holder[key]) for holder, key, seconds in moments(list(records))]
    data = json.loads(json.dumps(data))
    for holder, key, seconds in list(moments(data)):
        if known := [(abs(at - seconds), value) for name, at, value in noted if name == key]:
            holder[key] = min(known, key=lambda each: each[0])[1]
    return data
