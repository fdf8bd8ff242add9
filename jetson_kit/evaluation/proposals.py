"""Questions that the model itself suggests, when it is shown an example of each answer."""

import re

from jetson_kit.client.api import Client, PreparedMedia

EXAMPLES_PER_ANSWER = 4

_NAME_IT = "What is the main thing in this picture? Answer in one or two words."
_WRITE_ONE = (
    'Someone asks: "{question}" Write a simpler yes-or-no question about one visible thing '
    "in this picture that would help to answer it."
)
_MOST_TOKENS = 20
_MOST_WORDS = 14
_PLAIN = re.compile(r"\w[\w ,'-]{2,}")
_QUESTION = re.compile(r"\b(?:Is|Are|Does|Do|Has|Have|Can) [\w ,'-]+\?")
_INTRODUCTION = re.compile(
    r"^(?:the main \w+ (?:in \w+ \w+ )?is|(?:it|this|there) (?:is|are|shows)) ", re.IGNORECASE
)
_STATEMENT = re.compile(r"(.+?) (is|are) (.+)")
_NO_THING = {"yes", "no", "none", "nothing", "unknown", "ok", "hello"}
_DETERMINERS = {"a", "an", "the", "some", "one", "two", "three", "no"}


def ask_for_questions(client: Client, question: str, example: PreparedMedia) -> list[str]:
    """A small model can seldom write a question, but it can name what it sees."""
    named, written = (
        client.ask(prompt, example, max_tokens=_MOST_TOKENS, temperature=0)
        for prompt in (_NAME_IT, _WRITE_ONE.format(question=question))
    )
    whole = named.answer.rpartition(".")[0] if named.cut_off else named.answer
    found = [question_about(whole), *_QUESTION.findall(written.answer)[:1]]
    return [each for each in found if each and len(each.split()) <= _MOST_WORDS]


def question_about(description: str) -> str | None:
    """Whether the picture shows what these words say: "Car." gives "Is there a car?"."""
    text = _INTRODUCTION.sub("", re.split(r"[.\n]", description.strip())[0].strip(' *"!'))
    if not _PLAIN.fullmatch(text) or text.lower().split()[0].strip(",") in _NO_THING:
        return None
    text = text if text[:2].isupper() and text[:2] != "A " else text[0].lower() + text[1:]
    if statement := _STATEMENT.fullmatch(text):
        subject, verb, rest = statement.groups()
        return f"{verb.capitalize()} {subject} {rest}?"
    words = text.lower().split()
    if words[0] not in ("a", "an") and re.search(r"[^su]s$|^(people|men|women)$", words[-1]):
        return f"Are there {text}?"
    if words[0] not in _DETERMINERS:
        text = f"{'an' if words[0][0] in 'aeiou' else 'a'} {text}"
    return f"Is there {text}?"
