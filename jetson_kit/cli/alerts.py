from datetime import datetime, timedelta, timezone
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows, tell
from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home

if TYPE_CHECKING:
    from jetson_kit.watch.history.reader import History
    from jetson_kit.watch.history.records import AlertRecord, OutageRecord, RuleActivity

app = command_app()

_EXAMPLES = """\b
Examples:
  jetson-cosmos alerts --since 12h
  jetson-cosmos alerts --since "2026-03-01 18:00" --until 2026-03-02 --camera gate"""


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


@app.command(epilog=_EXAMPLES)
def alerts(
    since: Annotated[
        str, _option("TIME", "Go back this far, as in 30m, 12h or 7d, or to a local date and time.")
    ] = "1d",
    until: Annotated[
        str | None, _option("TIME", "End the period here instead of now. Written like --since.")
    ] = None,
    name: Annotated[
        str | None, _option("NAME", "Show only the watch with this --name, not every watch.")
    ] = None,
    camera: Annotated[str | None, _option("NAME", "Show only this camera.")] = None,
    rule: Annotated[str | None, _option("NAME", "Show only this rule.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Show past alerts, and the outages in which an alert could have been missed."""
    from jetson_kit.watch.history.reader import History
    from jetson_kit.watch.history.records import HistoryFilter

    now = datetime.now(timezone.utc)
    start = _moment("--since", since, now)
    end = _moment("--until", until, now) if until else None
    if start > (end or now):
        raise UsageError(
            f"--since is later than {'--until' if end else 'now'}.",
            next_step="give the earlier time to --since, as in --since 2d --until 1d",
        )
    history, among = History(Home.current(), name), HistoryFilter(start, end, camera, rule)
    found, activity = history.alerts(among), history.activity(among)
    outages, stops = history.outages(among), history.not_running(among)
    if not found:
        _hint_at_names(history, name, camera, rule)
    if as_json:
        lists: dict[str, Any] = {
            "alerts": found,
            "outages": outages,
            "not_running": stops,
            "activity": activity,
        }
        say_json({key: [each.document() for each in records] for key, records in lists.items()})
        return
    period = f"from {_local(start)} to {_local(end)}" if end else f"since {_local(start)}"
    say(f"{len(found) or 'No'} alert{'' if len(found) == 1 else 's'} {period}.")
    several = len(history.watchers()) > 1
    for alert in found:
        _show_alert(alert, several)
    _show_outages(sorted([*outages, *stops], key=lambda each: each.began), several)
    _show_activity(activity, several)


def _moment(flag: str, typed: str, now: datetime) -> datetime:
    from pydantic import TypeAdapter

    from jetson_kit.watch.settings.values import Seconds

    try:
        try:
            back_s = TypeAdapter(Seconds).validate_python(typed)
        except ValueError:
            return datetime.fromisoformat(typed.strip().replace("Z", "+00:00")).astimezone()
        return now - timedelta(seconds=min(back_s, now.timestamp()))
    except (ValueError, OverflowError):
        raise UsageError(
            f"{flag}: {typed!r:.60} is not a length of time or a date.",
            next_step=f'write {flag} 12h, {flag} 7d or {flag} "2026-03-01 18:00"',
        ) from None


def _hint_at_names(
    history: "History", name: str | None, camera: str | None, rule: str | None
) -> None:
    """A mistyped name must not look like a quiet night."""
    from jetson_kit.watch.history.reader import History

    if not history.watchers():
        others = History(Home.current()).watchers()
        tell(
            f"No watch named {name} has a history here. The names are: {', '.join(others)}."
            if others
            else "There is no history yet. jetson-cosmos watch --alert records one."
        )
        return
    known: list[RuleActivity | AlertRecord] = [*history.activity(), *history.alerts(limit=1000)]
    for what, typed, names in [
        ("camera", camera, {each.source for each in known}),
        ("rule", rule, {each.rule for each in known}),
    ]:
        if typed and names and typed not in names:
            tell(f"The history has no {what} named {typed}. It has: {', '.join(sorted(names))}.")


def _show_alert(alert: "AlertRecord", with_watcher: bool) -> None:
    if alert.cleared:
        ending = f"cleared after {_length(alert.cleared - alert.time)}"
    else:
        ending = "still open" if alert.open else "never cleared"
    facts = [
        *([] if alert.score is None else [f"score {alert.score:.2f}"]),
        ending,
        *(["found late"] if alert.late else []),
        *([f"marked {alert.label}"] if alert.label else []),
    ]
    place = _place(alert.watcher if with_watcher else None, alert.source, alert.rule)
    say(f"\n{_local(alert.time)}  {place}  {', '.join(facts)}")
    rows = {
        "Question": alert.question + (" (alerts on no)" if alert.when == "no" else ""),
        "Reason": alert.reason,
        "Picture": alert.picture or alert.evidence,
        "Clip": alert.clip,
    }
    say_rows(((key, _one_line(value)) for key, value in rows.items() if value), indent="  ")


def _show_outages(outages: "list[OutageRecord]", with_watcher: bool) -> None:
    say("\nOutages, in which an alert could have been missed:" if outages else "\nNo outages.")
    rows = []
    for each in outages:
        what = each.source or ("server" if each.cause == "server" else "watch")
        place = _place(each.watcher if with_watcher else None, what, each.rule)
        length = _length(each.ended - each.began) if each.ended else "until now"
        rows.append((_local(each.began), length, place, _one_line(each.message)))
    say_rows(rows, indent="  ")


def _show_activity(activity: "list[RuleActivity]", with_watcher: bool) -> None:
    if not activity:
        say("\nNo check of an alert rule is recorded for this period.")
        return
    say("\nChecks, counted over whole hours:")
    rows: list[tuple[object, ...]] = [("RULE", "CHECKS", "UNKNOWN", "SCORES", "THRESHOLD")]
    for each in activity:
        place = _place(each.watcher if with_watcher else None, each.source, each.rule)
        low, high = each.lowest_score, each.highest_score
        scores = "none" if low is None or high is None else f"{low:.2f} to {high:.2f}"
        rows.append((place, each.checks, each.unknown, scores, f"{each.threshold:g}"))
    say_rows(rows, indent="  ")


def _place(*names: str | None) -> str:
    return _one_line(" / ".join(filter(None, names)))


def _one_line(value: object) -> str:
    return " ".join(str(value).splitlines())


def _local(time: datetime) -> str:
    return f"{time.astimezone():%Y-%m-%d %H:%M:%S}"


def _length(span: timedelta) -> str:
    minutes, seconds = divmod(max(0, round(span.total_seconds())), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min"
    return f"{minutes} min {seconds} s" if minutes else f"{seconds} s"
