"""Looks for people: a table that stays up to date on a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from jetson_kit.cli.output import plain, say, say_json

Look = dict[str, Any]

_STYLES = {"yes": "bold red", "no": "green", "unknown": "yellow"}


@contextmanager
def showing(as_json: bool) -> Iterator[Callable[[Look], None]]:
    if as_json:
        yield lambda look: say_json(look, one_line=True)
    elif sys.stdout.isatty():
        with _live_table() as show:
            yield show
    else:
        yield lambda look: say(_line(look))


def _cells(look: Look) -> list[str]:
    """When, the offset, the source, the rule, the state and the words."""
    minutes, seconds = divmod(round(look["offset_s"], 1), 60)
    words = f"Error: {look['error']}" if "error" in look else look.get("reason") or look["answer"]
    state = look.get("alert", "")
    if "alert" in look and look.get("answer", state) != state:
        state = f"{look['answer']}?"
    cells = [
        f"{datetime.fromisoformat(look['time']).astimezone():%H:%M:%S}",
        f"+{minutes:.0f}:{seconds:04.1f}",
        look["source"],
        look["rule"],
        look.get("event", "").upper() or state,
        words + (" [cut off]" if look.get("finish_reason") == "length" else ""),
    ]
    return [plain(" ".join(cell.split())) for cell in cells]


def _line(look: Look) -> str:
    return "  ".join(filter(None, [*_cells(look), plain(look.get("evidence", ""))]))


@contextmanager
def _live_table() -> Iterator[Callable[[Look], None]]:
    from rich.live import Live
    from rich.table import Column, Table
    from rich.text import Text

    latest: dict[tuple[str, str], Look] = {}

    def show(look: Look) -> None:
        latest[look["source"], look["rule"]] = look
        # Captions and alerts stay in the scrollback; the table holds only the present.
        if "event" in look or "alert" not in look:
            live.console.print(Text(_line(look)), soft_wrap=True)
        headings = ("Time", "Offset", "Source", "Rule", "Alert", "Latest")
        table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
        for each in latest.values():
            table.add_row(*map(Text, _cells(each)), style=_STYLES.get(each.get("alert", "")))
        live.update(table, refresh=True)

    with Live(auto_refresh=False, redirect_stderr=sys.stderr.isatty()) as live:
        yield show
