import json

import httpx
import pytest

from jetson_kit.client.self_test import at_start, chat_over, judge, recheck
from jetson_kit.planning.limits import Vision
from tests.serve import circles

COSMOS, SMALL = Vision("qwen3_vl"), Vision("tiled")


@pytest.mark.parametrize(
    ("content", "reasoning", "cut_off", "outcome"),
    [
        (" Red.", "", False, "right"),
        ("The circle is a bright **crimson** on", "", True, "right"),
        ("<think>Not blue.</think>It is reddish", "", False, "right"),
        ("Not blue, surely.</think>Red", "", False, "right"),
        ("", "Red", False, "right"),
        ("Blue.", "", False, "wrong"),
        ("Red or blue", "", False, "wrong"),
        ("It is a hundred percent colored", "", False, "wrong"),
        ("", "", False, "wrong"),
        ("!" * 16, "", True, "wrong"),
        ("the the the the the the", "", True, "wrong"),
        ("", "ispers 的 Vulkan.swing azgrid obsol", True, "wrong"),
        ("<think>Okay, the user wants to know if it is blue", "", True, "inconclusive"),
        ("", "Let me look at the picture first", True, "inconclusive"),
        ("The image shows a simple shape on a", "", True, "inconclusive"),
    ],
)
def test_replies_about_a_red_circle(content, reasoning, cut_off, outcome):
    assert judge("red", content, reasoning, cut_off) == outcome


def test_a_model_that_always_says_red_is_found_out():
    assert at_start(lambda body: {"message": {"content": "Red"}}, SMALL).outcome == "wrong"


def test_a_cut_off_reply_gets_more_tokens():
    def wordy(body):
        if body["max_tokens"] < 50:
            return {"message": {"content": "Let me look at the"}, "finish_reason": "length"}
        return {"message": {"content": "Let me look at the circle: red."}, "finish_reason": "stop"}

    assert recheck(wordy, "red").outcome == "right"


def but(words, reply):
    """A sound model, but for the questions that have these words."""
    return lambda body: reply(body) if words in circles.question(body) else circles.answer(body)


def test_a_sound_model_is_asked_for_colours_scores_and_a_position():
    asked = []
    verdict = at_start(lambda body: asked.append(body) or circles.answer(body), COSMOS)
    assert (verdict.outcome, len(asked)) == ("right", circles.AT_START)
    scored = [body for body in asked if body.get("logprobs")]
    assert [circles.answer(body)["message"]["content"] for body in scored] == ["Yes", "No"]
    assert all((body["max_tokens"], body["top_logprobs"]) == (1, 20) for body in scored)


@pytest.mark.parametrize(
    ("true", "false", "outcome"),
    [(0.99, 0.9, "right"), (0.3, 0.1, "right"), (0.6, 0.6, "wrong"), (0.1, 0.9, "wrong")],
)
def test_a_model_may_lean_to_yes_or_no_but_must_tell_the_two_apart(true, false, outcome):
    def score(body):
        return circles.scored(true if "blue" in circles.question(body) else false)

    assert at_start(but("yes or no", score), COSMOS).outcome == outcome


@pytest.mark.parametrize(
    ("status", "content", "outcome", "doubt"),
    [
        (200, "Yes", "inconclusive", "gives no scores"),
        (200, "", "inconclusive", "began with neither"),
        (422, "", "inconclusive", "gives no scores"),
        (500, "", "wrong", ""),
    ],
)
def test_an_engine_without_scores_serves_and_one_that_fails_on_them_does_not(
    status, content, outcome, doubt
):
    def reply(request):
        body = json.loads(request.content)
        if body.get("logprobs"):
            return httpx.Response(status, json={"choices": [{"message": {"content": content}}]})
        return httpx.Response(200, json={"choices": [circles.answer(body)]})

    with httpx.Client(base_url="http://engine", transport=httpx.MockTransport(reply)) as http:
        verdict = at_start(chat_over(http, "model", httpx.Timeout(5)), COSMOS)
    assert verdict.outcome == outcome and doubt in verdict.doubt
    assert "Is the circle blue?" in verdict.asked


def test_scrambled_patches_pass_the_colours_and_fail_the_position():
    def scrambled(body):
        return circles.answer(body, scramble=True)

    assert recheck(scrambled, "blue").outcome == "right"
    verdict = at_start(scrambled, COSMOS)
    assert verdict.outcome == "wrong" and "on the left" in verdict.asked


def test_a_small_model_that_misses_the_side_serves_with_a_warning():
    verdict = at_start(but("on the", lambda body: {"message": {"content": "Red."}}), SMALL)
    assert verdict.outcome == "inconclusive" and "left from right" in verdict.doubt


def test_one_slip_or_a_reply_with_both_colours_rejects_no_model():
    slips = iter([{"message": {"content": "Blue."}}])
    once = but("on the", lambda body: next(slips, None) or circles.answer(body))
    assert at_start(once, COSMOS).outcome == "right"
    both = but("on the", lambda body: {"message": {"content": "One is red, and one is blue."}})
    assert at_start(both, COSMOS).outcome == "inconclusive"
