from pathlib import Path

import pytest

from jetson_kit.diagnose.conclusion import diagnose
from jetson_kit.diagnose.rules import RULES
from tests.diagnose import table
from tests.diagnose.logs import HARMLESS


def samples():
    for line in Path(__file__).with_name("wording.txt").read_text("utf-8").splitlines()[2:]:
        if line.startswith("["):
            kind = line.strip("[]")
        else:
            yield kind, line.split(" | ")


@pytest.mark.parametrize(("kind", "lines"), list(samples()), ids=lambda value: str(value)[:40])
def test_real_wording_gets_its_kind_among_harmless_lines(kind, lines):
    found = diagnose([*HARMLESS, *lines, *HARMLESS], exit_code=1)
    assert found.kind == kind
    assert any(line.strip() in found.evidence for line in lines)


def test_every_rule_has_a_sample():
    assert {rule.kind for rule in RULES} <= dict(samples()).keys()


def test_the_manual_lists_every_kind():
    page = table.PAGE.read_text("utf-8")
    assert page == table.updated(page), "run: python -m tests.diagnose.table"


@pytest.mark.parametrize(
    "line", ["nvgpu: [ERR] bus is busy", "open err: 7", "Unable to reach the widget", "Aborted"]
)
def test_an_error_in_unknown_words_is_quoted_and_never_called_no_error(line):
    found = diagnose(["Starting.", line, "Goodbye."])
    assert (found.summary, found.evidence) == ("This failure is not a known one.", (line,))
