import re
from pathlib import Path

import pytest

from scripts import write_commands

ROOT = Path(__file__).parents[1]


def test_the_command_reference_is_current():
    assert write_commands.PAGE.read_text() == write_commands.page(), write_commands.__doc__


def test_every_command_has_an_example_and_speaks_json():
    for name, command in write_commands.leaves():
        assert "jetson-cosmos" in (command.epilog or ""), name
        assert any("--json" in parameter.opts for parameter in command.params), name


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", path.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
