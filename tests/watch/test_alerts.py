from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from jetson_kit.watch.checking.verdicts import read_verdict
from jetson_kit.watch.monitor.alerts import AlertState, advance, next_check_s
from jetson_kit.watch.settings import Rule

REPLIES = {
    "yes": [
        " Yes.",
        "YES",
        "**Yes** - a worker has no helmet.",
        "Yes there is one.",
        "Yes a man has none.",
        "Yes, an unknown person is at the gate.",
        "Answer: yes\nReason: a bare head",
        "One man has no helmet, so the answer is yes.",
        '```json\n{"answer": true, "reason": "a bare head"}\n```',
        "<answer>yes</answer>",
    ],
    "no": ["No", "No, everyone wears one.", "no\nAll wear helmets.", '{"answer": "No"}'],
    "unknown": [
        "",
        "No one wears a helmet.",
        "No-one wears a helmet.",
        "Nothing is visible.",
        "Yesterday's picture.",
        "Yes or no",
        "Yes/No",
        "Yes and no.",
        "No, it is unknown whether he wears one.",
        "No. That is unknown.",
        "Yes. No.",
        "No, I cannot tell from this picture.",
        "No. On a second look, the answer is yes.",
        "A red circle.",
        '{"answer": null}',
        "[1]",
    ],
}


@pytest.mark.parametrize(
    ("reply", "verdict"), [(reply, key) for key, replies in REPLIES.items() for reply in replies]
)
def test_only_a_clear_reply_is_yes_or_no(reply, verdict):
    assert read_verdict(reply)[0] == verdict


def test_the_reason_is_the_rest_of_the_reply():
    assert read_verdict("Yes, the man on the left.") == ("yes", "the man on the left.")


@given(
    verdicts=st.lists(st.sampled_from(["yes", "yes", "no", "no", "unknown"]), max_size=40),
    debounce=st.integers(1, 3),
    cooldown=st.integers(0, 8),
)
def test_alerts_keep_to_debounce_and_cooldown(verdicts, debounce, cooldown):
    rule = Rule(name="r", alert="?", debounce=debounce, cooldown=cooldown)
    state, raised, is_open = AlertState(), [], False
    for now, verdict in enumerate(verdicts):
        state, event = advance(state, verdict, now, rule)
        recent = verdicts[: now + 1][-debounce:]
        cooled = not raised or now - raised[-1] >= cooldown
        assert (event == "raised") == (recent == ["yes"] * debounce and cooled and not is_open)
        assert (event == "cleared") == (recent == ["no"] * debounce and is_open)
        assert verdict != "unknown" or state.level == "unknown"
        raised += [now] * (event == "raised")
        is_open ^= bool(event)
    assert all(later - earlier >= cooldown for earlier, later in pairwise(raised))


def test_a_yes_within_the_cooldown_is_looked_at_again_when_that_ends():
    rule, state = Rule(name="r", alert="?", cooldown=30), AlertState()
    for now, verdict in enumerate(["yes", "no", "yes"]):
        state, _ = advance(state, verdict, now, rule)
    assert next_check_s(state, 2, rule) == 30
