"""Yes, no or unknown from a model's words. Small models and some engines ignore formats."""

import json
import re
from typing import Literal

Verdict = Literal["yes", "no", "unknown"]

_MARKUP = re.compile(r"```\w*|</?answer>|[*_`#\"]")
# "No one wears a helmet" starts with no, and may mean yes.
_ALONE = r"(?=\s*(?:$|[.,;:!()\n\u2013\u2014]|-\s)| +(?:there|it|the|they|he|she|this|because)\b)"
_OPENING = re.compile(
    rf"\W*(?:(?:final )?answer\W+)?(yes(?= +(?!or\b|and no\b)\w)|(?:yes|no){_ALONE})", re.IGNORECASE
)
_STATED = re.compile(rf"\banswer(?: is|:)\W*(yes|no){_ALONE}", re.IGNORECASE)
_SENTENCE = re.compile(r"(?:^|[.!,\n])\s*(yes|no)\s*(?=$|[.!,\n])", re.IGNORECASE)
_DOUBT = re.compile(
    r"\b(?:(?:can ?not|can.t|unable to|impossible to|not possible to|hard to|difficult to) "
    r"(?:be )?(?:tell|say|determine|confirm|answer)|(?:not |un)(?:sure|certain)|unclear"
    # "An unknown person" is what an alert is for.
    r"|unknown\b(?! +(?!(?:if|whether|from|because|due|as|since)\b)\w))",
    re.IGNORECASE,
)


def alert_prompt(question: str) -> str:
    return f"{question}\nAnswer yes or no, then give the reason in one short sentence."


def follow_up_prompt(question: str, reply: str) -> str | None:
    """For a reply that describes the scene and says neither yes nor no. A doubt stays unknown."""
    if not reply.strip() or _DOUBT.search(reply) or _said(_plain(reply)):
        return None
    return f'{question}\nYou said: "{reply.strip()[:500]}"\nAnswer with one word: yes or no.'


def read_verdict(reply: str, *, cut_off: bool = False) -> tuple[Verdict, str]:
    """The verdict and its reason."""
    if cut_off:
        return "unknown", f"The reply was cut off: {reply.strip()}"
    text = _plain(reply)
    opening, said = _OPENING.match(text), _said(text)
    if len(said) != 1 or _DOUBT.search(text):
        return "unknown", f"The reply is not a clear yes or no: {reply.strip()}"
    reason = text[opening.end() :].lstrip(" \n.,;:!-\u2013\u2014") if opening else text
    return "yes" if said == {"yes"} else "no", reason or text


def _plain(reply: str) -> str:
    return _MARKUP.sub("", _from_json(reply) or reply).strip()


def _said(text: str) -> set[str]:
    opening = [match[1]] if (match := _OPENING.match(text)) else []
    return {word.lower() for word in opening + _STATED.findall(text) + _SENTENCE.findall(text)}


def _from_json(reply: str) -> str | None:
    try:
        fields = json.loads(reply.strip().removeprefix("```json").strip("`"))
        answer = {"True": "yes", "False": "no"}.get(str(fields["answer"]), fields["answer"])
        return f"{answer}. {fields.get('reason', '')}"
    except (ValueError, KeyError, TypeError, RecursionError):
        return None
