"""Checks for people: a table that stays up to date on a terminal, and plain lines elsewhere."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any

from jetson_kit.cli.output import plain, say, say_json

if TYPE_CHECKING:
    from jetson_kit.watch.events import Listener
    from jetson_kit.watch.preflight import Reached
    from jetson_kit.watch.settings import WatchSettings

Line = dict[str, Any]

_STYLES = {"yes": "bold red", "no": "green", "unknown": "yellow"}


@contextmanager
def showing(as_json: bool) -> Iterator[tuple[Callable[[Line], None], list["Listener"]]]:
    """What shows a line, and what else must hear from the engine."""
    if as_json:
        yield (lambda check: say_json(check, one_line=True)), []
    elif sys.stdout.isatty():
        with _live_table() as (show, follow_edits):
            yield show, [follow_edits]
    else:
        yield (lambda check: say(_line(check))), [partial(_show_sentence, say)]


def show_reached(
    settings: "WatchSettings",
    cameras: Iterable["Reached"],
    outputs: Iterable["Reached"],
    as_json: bool,
) -> tuple[list["Reached"], list["Reached"]]:
    """For `--check`. Each row is printed as soon as it is known."""
    seen: dict[str, list[Reached]] = {"camera": [], "output": []}
    if not as_json:
        say(f"ok      settings  cameras: {len(settings.camera)}, rules: {len(settings.rule)}")
    for kind, rows in (("camera", cameras), ("output", outputs)):
        for row in rows:
            seen[kind].append(row)
            if not as_json:
                say(f"{'ok' if row.ok else 'FAILED':8}{kind:10}{row.name}: {row.message}")
                if row.picture:
                    say(f"{'':18}{row.picture}")
    if as_json:
        document = {f"{kind}s": [row.document() for row in rows] for kind, rows in seen.items()}
        all_ok = all(row.ok for rows in seen.values() for row in rows)
        say_json({"ok": all_ok, **document}, one_line=True)
    return seen["camera"], seen["output"]


def _cells(check: Line) -> list[str]:
    """When, the offset, the source, the rule, the state, the score and the words."""
    minutes, seconds = divmod(round(abs(check["offset_s"]), 1), 60)
    words = (
        f"Error: {check['error']}" if "error" in check else check.get("reason") or check["answer"]
    )
    state = check.get("alert", "")
    if state not in ("", "off") and check.get("answer", state) != state:
        state = f"{state} (answer: {check['answer']})"
    if check["late"]:
        words = f"(late by {check['lag_s']:.0f} s) {words}"
    cells = [
        f"{datetime.fromisoformat(check['time']).astimezone():%H:%M:%S}",
        f"{'-' if check['offset_s'] < 0 else '+'}{minutes:.0f}:{seconds:04.1f}",
        check["source"],
        check["rule"],
        check.get("event", "").upper() or state,
        "" if check["score"] is None else f"{check['score']:.2f}",
        words + (" [cut off]" if check.get("finish_reason") == "length" else ""),
    ]
    return [plain(" ".join(cell.split())) for cell in cells]


def _line(check: Line) -> str:
    return "  ".join(filter(None, [*_cells(check), plain(check.get("evidence", ""))]))


def _show_sentence(write: Callable[[str], None], event: object) -> None:
    from jetson_kit.watch.events import AlertExplained

    if isinstance(event, AlertExplained) and event.sentence:
        line = {**event.check.document(), "event": "reason", "reason": event.sentence}
        write(_line({**line, "late": False, "score": None, "evidence": ""}))


@contextmanager
def _live_table() -> Iterator[tuple[Callable[[Line], None], "Listener"]]:
    from rich.live import Live
    from rich.table import Column, Table
    from rich.text import Text

    from jetson_kit.watch.events import RulesApplied

    latest: dict[tuple[str, str], Line] = {}

    def show(check: Line) -> None:
        if not check["late"]:
            latest[check["source"], check["rule"]] = check
        # Captions and alerts stay in the scrollback; the table holds only the present.
        if "event" in check or "alert" not in check:
            live.console.print(Text(_line(check)), soft_wrap=True)
        headings = ("Time", "Offset", "Source", "Rule", "Alert", "Score", "Latest")
        table = Table(*(Column(heading, overflow="fold") for heading in headings), box=None)
        for each in latest.values():
            table.add_row(*map(Text, _cells(each)), style=_STYLES.get(each.get("alert", "")))
        live.update(table, refresh=True)

    def follow_edits(event: object) -> None:
        _show_sentence(lambda line: live.console.print(Text(line), soft_wrap=True), event)
        if isinstance(event, RulesApplied):
            for gone in latest.keys() - {(source, rule.name) for source, rule in event.pairs}:
                del latest[gone]

    with Live(auto_refresh=False, redirect_stderr=sys.stderr.isatty()) as live:
        yield show, follow_edits
