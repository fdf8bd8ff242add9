"""A clip of any length gets one answer, on a Nano's context."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit import InputError, InvalidAnswerError, Piece, PreparedMedia, UsageError
from jetson_kit.client.timeline import Shift, is_timeline
from tests.client.scripted import WITH_VIDEO, Refuse, Say, clip, first_token, text, video_frames
from tests.testbed import wait_until

EVENT = {
    "type": "object",
    "properties": {"start_s": {"type": "number"}, "end_s": {"type": "number"}, "what": {}},
}


def record(**fields):
    return {"properties": fields, "required": list(fields), "additionalProperties": False}


@pytest.fixture(scope="module")
def visit(tmp_path_factory):
    """Two minutes, which a Nano sees in twelve windows. Red visits from 43 s to 45 s."""
    path = tmp_path_factory.mktemp("visit") / "visit.mp4"
    return clip(path, [("blue", 43), ("red", 2), ("blue", 75)])


@pytest.fixture
def model(server):
    """`look` gets the times at which a window is red, and `merge` the prompt with the notes."""

    def install(look, merge=None):
        def reply(body):
            if "video_url" not in json.dumps(body):
                if tokens(body) > WITH_VIDEO.max_model_len * 0.8:
                    return Refuse(400, "This model's maximum context length is 2048 tokens.")
                return merge(text(body))
            return look([time for time, name in video_frames(body) if name == "red"])

        server.gateway(WITH_VIDEO)
        server.default = reply

    return install


def tokens(body):
    return len(re.findall(r" ?[A-Za-z]{1,5}|\S|\n", text(body)))


def test_one_record_covers_the_clip_and_its_times_are_the_kits(client, server, model, visit):
    def look(red):
        events = [{"start_s": red[0], "end_s": red[-1] + 1, "what": "red"}] if red else []
        return json.dumps({"seen": bool(red), "first_seen": red[0] if red else 0, "events": events})

    model(look)
    events = {"type": "array", "items": EVENT}
    schema = record(seen={"type": "boolean"}, first_seen={"type": "number"}, events=events)
    answer = client.ask("Is red seen?", visit, schema=schema)
    events = [{"start_s": 43, "end_s": 45, "what": "red"}]
    assert answer.data == json.loads(answer.answer)
    assert answer.data == {"seen": True, "first_seen": 43, "events": events}
    assert (len(answer.windows), answer.frames, answer.interval_s) == (12, 120, 1)
    assert answer.usage.total_tokens == 12 * 13
    assert all(text(body).startswith("Is red seen?") for body in server.requests[:12])


def test_a_sighting_keeps_its_own_times_whatever_the_model_makes_of_them(client, model, visit):
    def look(red):
        first, last = (red[0], red[-1]) if red else (1, 1)
        return json.dumps({"seen": bool(red), "start": first, "end": last, "why": str(red)})

    model(look, lambda _: json.dumps({"seen": False, "start": 31, "end": 31, "why": "Red."}))
    schema = record(seen={}, start={}, end={}, why={})
    answer = client.ask("?", visit, schema=schema, start_s=34, end_s=54)
    assert answer.data == {"seen": True, "start": 43, "end": 44, "why": "Red."}


def test_the_model_cannot_make_up_a_time(client, model, visit):
    model(lambda red: json.dumps({"time": red[0] if red else None}), lambda _: '{"time": 44}')
    assert client.ask("?", visit, schema=record(time={}), start_s=30, end_s=50).data == {"time": 43}


def test_a_yes_is_not_outvoted_by_answers_that_do_not_begin_with_no(client, model, visit):
    model(
        lambda red: "Yes, red at 3 seconds." if red else "Nothing is red.",
        lambda notes: "Nothing is red." if "Yes" not in notes else "Wrong notes.",
    )
    *pieces, answer = client.stream("Is anything red?", visit, start_s=30, end_s=60)
    assert answer.answer.splitlines() == [
        "Yes, from 00:40.0 to 00:50.0. Red at 43 seconds.",
        "Elsewhere: Nothing is red.",
    ]
    assert "".join(each.text for each in pieces if each.kind == "answer") == answer.answer


def test_long_notes_are_merged_in_rounds_that_fit(client, server, model, visit):
    count = iter(range(1000))

    def look(red):
        filler = f"Shelf {next(count)} stands 12.5 m from bay 7, and is still. " * 45
        return filler + ("A RED thing passes." if red else "")

    model(look, lambda notes: ("A RED thing passes. " if "RED" in notes else "") + "Shelves. " * 60)
    *pieces, answer = client.stream("What happens?", visit)
    assert answer.answer.startswith("A RED thing passes.")
    assert "".join(each.text for each in pieces if each.kind == "answer") == answer.answer
    assert Piece("window", "00:40.0 to 00:50.0") in pieces
    assert len(server.requests) > 14
    assert max(map(tokens, server.requests)) < WITH_VIDEO.max_model_len * 3 / 4


def test_a_short_yes_is_not_outvoted(client, model, visit):
    model(lambda red: f"Yes, a red thing is there at {red[0]:g} seconds." if red else "No.")
    assert client.ask("Is anything red?", visit).answer.splitlines() == [
        "Yes, from 00:40.0 to 00:50.0. A red thing is there at 43 seconds.",
        "No, from 00:00.0 to 00:40.0, from 00:50.0 to 02:00.0.",
    ]
    model(lambda red: "No." if red else "Yes.")
    answer = client.ask("Is it blue the whole time?", visit, start_s=30, end_s=60).answer
    assert answer.startswith("No, from 00:40.0 to 00:50.0.")


def test_a_timeline_is_joined_by_the_kit(client, model, visit):
    model(lambda red: "00:03 - 00:05 Red comes for 2 seconds." if red else "00:00 - 00:10 Blue.")
    assert client.ask("List the events.", visit, start_s=30, end_s=60).answer.splitlines() == [
        "00:30 - 00:40 Blue.",
        "00:43 - 00:45 Red comes for 2 seconds.",
        "00:50 - 01:00 Blue.",
    ]


def test_a_timeline_that_is_asked_for_never_passes_through_the_model(client, model, visit):
    model(lambda red: "Red comes at 3 seconds." if red else "Nothing.")
    assert client.ask("Give a timeline.", visit, start_s=20, end_s=50).answer.splitlines() == [
        "00:20.0 to 00:40.0: Nothing.",
        "00:40.0 to 00:50.0: Red comes at 43 seconds.",
    ]


@pytest.mark.parametrize("schema", [None, {"type": "array", "items": {"type": "object"}}])
def test_an_event_that_windows_cut_is_one_event(client, model, visit, schema):
    model(lambda _: '```json\n[{"start": "00:00.00", "end": "00:10.00", "caption": "Blue"}]\n```')
    answer = client.ask("List the events.", visit, schema=schema, start_s=50, end_s=80)
    assert json.loads(answer.answer) == [
        {"start": "00:50.00", "end": "01:20.00", "caption": "Blue"}
    ]


def test_a_list_that_outgrows_its_schema_is_left_to_the_model(client, events, model, visit):
    model(
        lambda red: json.dumps({"seen": ["red" if red else "blue"]}), lambda _: '{"seen": ["red"]}'
    )
    schema = record(seen={"type": "array", "maxItems": 1})
    assert client.ask("?", visit, schema=schema, start_s=30, end_s=50).data == {"seen": ["red"]}
    assert "seen has 2 entries" in str(events)


def test_a_sighting_in_one_window_holds_whatever_the_model_makes_of_it(client, model, visit):
    keys = ("redSeen", "no_red_seen", "success")
    model(
        lambda red: json.dumps(dict.fromkeys(keys, bool(red))),
        lambda _: json.dumps(dict.fromkeys(keys, False)),
    )
    schema = record(**{key: {"type": "boolean"} for key in keys})
    data = client.ask("?", visit, schema=schema, start_s=30, end_s=60).data
    assert data == {"redSeen": True, "no_red_seen": False, "success": False}


def test_a_record_that_cannot_be_merged_is_an_error(client, model, visit):
    model(lambda red: json.dumps({"safe": bool(red)}), lambda _: "I think so.")
    with pytest.raises(InvalidAnswerError):
        client.ask("?", visit, schema=record(safe={"type": "boolean"}), start_s=30, end_s=50)


def test_a_time_in_the_question_is_placed_in_each_window(client, server, model, visit):
    model(lambda _: "Nothing.")
    assert client.ask("What is there at 0:44?", visit, start_s=30, end_s=50).answer == "Nothing."
    assert "0:44 is after it" in text(server.requests[0])
    assert "0:44 is at 4.0 seconds in it" in text(server.requests[1])


def test_a_score_looks_at_the_whole_clip(client, server, model, visit):
    model(lambda red: first_token({"Yes": 0.9, "No": 0.1} if red else {"Yes": 0.1, "No": 0.9}))
    prepared = PreparedMedia(visit)
    score = client.score("Is anything red?", prepared)
    assert (score.value, score.start_s, score.end_s) == (pytest.approx(0.9), 40, 50)
    assert (score.frames, score.interval_s) == (120, 1)
    client.score("Is there a red thing anywhere at all?", prepared)
    sent = [body["messages"][-1]["content"][0] for body in server.requests]
    assert sent[:12] == sent[12:]
    fine = client.score("Is anything red?", PreparedMedia(visit, start_s=40, end_s=45), fps=4)
    assert (fine.frames, fine.interval_s) == (20, 0.25)


def test_a_window_without_a_verdict_makes_a_no_unknown(client, model, visit):
    model(lambda red: first_token({"The": 0.9} if red else {"No": 0.9}))
    assert client.score("Is anything red?", visit, start_s=30, end_s=60).value is None


def test_follow_up_questions_keep_their_clip(client, server, visit):
    server.gateway(WITH_VIDEO)
    server.default = lambda body: f"Answer {len(server.requests)}. " + "Words. " * 60
    chat = client.chat(visit, start_s=42, end_s=46)
    for number in range(1, 13):
        assert chat.ask(f"Question {number}?").frames == 10
    first, last = (server.requests[at]["messages"] for at in (0, -1))
    assert last[1]["content"][0] == first[1]["content"][0]
    assert last[1]["content"][0]["type"] == "video_url"
    assert last[-2]["content"].startswith("Answer 11.") and "Answer 1." not in json.dumps(last)
    assert [message["role"] for message in last[-3:]] == ["user", "assistant", "user"]


def test_a_stretch_that_does_not_exist_is_refused(client, server, visit):
    with pytest.raises(InputError, match=r"lasts 120\.0 s"):
        client.ask("?", visit, start_s=120)
    with pytest.raises(InputError, match=r"lasts 120\.0 s"):
        client.locate("red", visit, at_s=121)
    for span in ({"start_s": -1}, {"start_s": 5, "end_s": 5}, {"end_s": float("nan")}):
        with pytest.raises(UsageError):
            client.ask("?", visit, **span)
    with pytest.raises(UsageError, match="Only a clip"):
        client.ask("?", start_s=1)
    assert not server.requests


def test_closing_a_client_ends_a_question_that_waits(client, server):
    pause = threading.Event()
    server.script = [Say("Never finished", pause=pause)]
    with ThreadPoolExecutor() as pool:
        asked = pool.submit(client.ask, "?")
        wait_until(lambda: server.requests, 30, "the question")
        client.close()
        failure = asked.exception(30)
        pause.set()
    assert "closed" in str(failure)


@pytest.mark.parametrize(
    ("said", "meant"),
    [
        ("At 3.5 seconds he falls, for 2 seconds.", "At 58.5 seconds he falls, for 2 seconds."),
        ("Between 2 and 6 s, 3 people pass.", "Between 57 and 61 s, 3 people pass."),
        ("<0.0 seconds> - <4.2 seconds>: a van", "<55.0 seconds> - <59.2 seconds>: a van"),
        ("1. 0:04-0:08 a van", "1. 0:59-1:03 a van"),
        ("- **2s**: a van", "- **57s**: a van"),
        ("00:00:07.50 a van", "00:01:02.50 a van"),
        ("It opens around the 4-second mark.", "It opens around the 59-second mark."),
        (
            '{"start": 1.5, "count": 2, "duration_s": 3}',
            '{"start": 56.5, "count": 2, "duration_s": 3}',
        ),
        *[
            (same, same)
            for same in (
                "The clock shows 14:30, or 0:05 am.",
                "He waits for about 2 to 3 seconds in this 10-second video.",
                "It moves at 2 m/s, and stops 3 seconds later.",
            )
        ],
    ],
)
def test_moments_are_moved_and_other_numbers_are_not(said, meant):
    assert Shift(55, 10).text(said) == meant


def test_a_length_that_was_asked_for_is_not_moved():
    assert Shift(55, 10, "How long is it open?").text("3 seconds.") == "3 seconds."
    assert Shift(55, 10, "When does it open?").text("3 seconds.") == "58 seconds."


def test_the_times_of_a_record_are_moved_in_their_own_form():
    said = {"startTime": 2, "end_ms": 2500, "timestamps": [1.5], "people_seen": 2, "wait_time": 3}
    said |= {"people_at_end": 2, "reaction_time": 1.5, "x_start": 4, "at_counter_time": 1}
    moved = {"startTime": 57, "end_ms": 57_500, "timestamps": [56.5], "at_counter_time": 56}
    assert Shift(55, 10).data(said) == said | moved
    assert Shift(55, 10).data({"at": None, "time": -1}) == {"at": None, "time": -1}


@given(st.text('0123456789:.s -to\n"at', max_size=60))
def test_only_digits_change(said):
    is_timeline(said)
    assert re.sub(r"\d", "", Shift(55, 10).text(said)) == re.sub(r"\d", "", said)
