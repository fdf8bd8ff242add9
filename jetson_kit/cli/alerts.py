import json
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime, timedelta, timezone
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say, say_rows, tell
from jetson_kit.cli.periods import period
from jetson_kit.host.home import Home
from jetson_kit.watch.wording import local, place

if TYPE_CHECKING:
    from jetson_kit.watch.history.reader import History
    from jetson_kit.watch.history.records import AlertRecord, HistoryFilter, Record
    from jetson_kit.watch.history.summary import Summary

app = command_app()

_EXAMPLES = """\b
Examples:
  jetson-cosmos alerts --since 12h
  jetson-cosmos alerts --since yesterday --until today --camera gate --html gate.html"""
_SINCE = "Go back this far, as in 30m, 12h or 7d, or to yesterday, or to a local date and time."


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@app.command(epilog=_EXAMPLES)
def alerts(
    since: Annotated[str, _option("TIME", _SINCE)] = "1d",
    until: Annotated[
        str | None, _option("TIME", "End the period here instead of now. Written like --since.")
    ] = None,
    name: Annotated[
        str | None, _option("NAME", "Show only the watch with this --name, not every watch.")
    ] = None,
    camera: Annotated[str | None, _option("NAME", "Show only this camera.")] = None,
    rule: Annotated[str | None, _option("NAME", "Show only this rule.")] = None,
    html: Annotated[
        Path | None, _option("FILE", "Write the summary, with the pictures, as one HTML page.")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show past alerts, how much of the time each camera was watched, and the outages."""
    from jetson_kit.watch.history.reader import History
    from jetson_kit.watch.history.records import HistoryFilter
    from jetson_kit.watch.history.summary import summarize

    among = HistoryFilter(*period(since, until), camera, rule)
    history = History(Home.current(), name)
    summary = summarize(history, among)
    if not summary.alerts:
        _hint_at_names(history, name, among)
    _warn_of_a_slow_clock(history)
    if html:
        from jetson_kit.watch.history.summary_page import save_summary_page

        save_summary_page(html, history, summary)
        tell(f"Wrote {html}.")
    if as_json:
        lists = ("outages", "not_running", "activity", "coverage", "held_back")
        _say_lists(alerts=history.each_alert(among), **{k: getattr(summary, k) for k in lists})
        return
    say(summary.headline())
    say_rows(summary.alert_rows(), indent="  ")
    say("Cameras:" if summary.coverage else "No camera was watched in this period.")
    say_rows(summary.coverage_rows(), indent="  ")
    if not html:
        for alert in history.each_alert(among):
            _show_alert(alert, summary)
        _show_outages(summary)
        _show_activity(summary)


def _say_lists(**lists: "Iterable[Record]") -> None:
    """One JSON object, written record by record, so that a long past takes no more memory."""
    for number, (key, records) in enumerate(lists.items()):
        print("," if number else "{", f'\n  "{key}": [', sep="", end="")
        for count, record in enumerate(records):
            print("," if count else "", "\n    ", json.dumps(record.document()), sep="", end="")
        print("]", end="")
    print("\n}", flush=True)


def _hint_at_names(history: "History", name: str | None, among: "HistoryFilter") -> None:
    """A mistyped name must not look like a quiet night."""
    from jetson_kit.watch.history.reader import History

    if not history.watchers():
        others = History(Home.current()).watchers()
        tell(
            f"No watch named {name} has a history here. The names are: {', '.join(others)}."
            if others
            else "There is no history yet. jetson-cosmos watch --alert records one."
        )
    elif among.camera or among.rule:
        known = history.names()
        asked = ("camera", among.camera, known.cameras), ("rule", among.rule, known.rules)
        for what, typed, names in asked:
            if typed and names and typed not in names:
                tell(f"The history has no {what} named {typed}. It has: {', '.join(names)}.")
    # A recording's alerts have the time of the recording, which may be long ago.
    for earlier in history.alerts(replace(among, since=None, until=among.since), limit=1):
        tell(f"The last alert before this period was at {local(earlier.time)}.")


def _warn_of_a_slow_clock(history: "History") -> None:
    now, last_seen = datetime.now(timezone.utc), history.last_seen()
    if last_seen and last_seen > now + timedelta(minutes=2):
        tell(
            f"Warning: this machine's clock shows {local(now)}, but a watch ran at "
            f"{local(last_seen)}.\n  Next: set the clock, or give --since and --until as dates"
        )


def _show_alert(alert: "AlertRecord", summary: "Summary") -> None:
    from jetson_kit.watch.history.summary import alert_facts

    where = summary.place(alert.watcher, alert.source, alert.rule)
    say(f"\n{local(alert.time)}  {where}  {alert_facts(alert)}")
    rows = {
        "Question": alert.question + (" (alerts on no)" if alert.when == "no" else ""),
        "Reason": alert.reason,
        "Picture": alert.picture or alert.evidence,
        "Clip": alert.clip,
    }
    say_rows(((key, place(value)) for key, value in rows.items() if value), indent="  ")


def _show_outages(summary: "Summary") -> None:
    if rows := summary.outage_rows():
        say("\nOutages, in which an alert could have been missed:")
        say_rows(rows, indent="  ")
    elif summary.coverage:
        say("\nNo outages while the watch ran.")


def _show_activity(summary: "Summary") -> None:
    if not summary.activity:
        say("\nNo check of an alert rule is recorded for this period.")
        return
    say("\nChecks, counted over whole hours:")
    rows: list[tuple[object, ...]] = [("RULE", "CHECKS", "UNKNOWN", "SCORES", "THRESHOLD")]
    for each in summary.activity:
        low, high = each.lowest_score, each.highest_score
        scores = "none" if low is None or high is None else f"{low:.2f} to {high:.2f}"
        where = summary.place(each.watcher, each.source, each.rule)
        rows.append((where, each.checks, each.unknown, scores, f"{each.threshold:g}"))
    say_rows(rows, indent="  ")
