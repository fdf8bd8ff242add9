import os
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jetson_kit.cli import periods
from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.errors import InputError, KitError
from jetson_kit.events import Event
from jetson_kit.host.home import Home
from jetson_kit.watch.wording import length, place

if TYPE_CHECKING:
    from jetson_kit.find.results import FoundEvent, SearchProgress, SearchResult

app = command_app()

_EXAMPLES = """\b
Examples:
  jetson-cosmos find "Is there a red car?" --since yesterday --camera gate
  jetson-cosmos find "Is there a person?" recordings/ --html people.html
  jetson-cosmos find --config watch.toml --rule intruder --since 7d"""
_LINE_EVERY_S = 10.0
_BEHIND_A_WATCH = 10


def _option(flag: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, rich_help_panel=panel)


@app.command(epilog=_EXAMPLES)
def find(
    words: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="QUESTION [FILE or FOLDER]",
            help="A yes-or-no question, and the recordings to search. Without any, it searches "
            "the journal of watch.",
            show_default=False,
        ),
    ] = None,
    since: Annotated[
        str | None,
        _option("--since", "TIME", "Start here: 12h, 7d, yesterday, or a local date and time."),
    ] = None,
    until: Annotated[str | None, _option("--until", "TIME", "End here, written alike.")] = None,
    camera: Annotated[
        list[str] | None,
        _option(
            "--camera",
            "NAME",
            "Search only this camera's journal. May be repeated. With files and --config, it "
            "names the camera that recorded them.",
        ),
    ] = None,
    name: Annotated[
        str | None, _option("--name", "NAME", "Search only the journal of the watch of this name.")
    ] = None,
    threshold: Annotated[
        str | None,
        _option("--threshold", "SCORE", "The score from which the answer is yes. Default: 0.5."),
    ] = None,
    config: Annotated[
        Path | None,
        _option(
            "--config", "FILE", "Take the cameras' regions and the server from this rules file."
        ),
    ] = None,
    rule: Annotated[
        str | None, _option("--rule", "NAME", "Use this rule of --config in place of a question.")
    ] = None,
    recorded_at: Annotated[
        str | None,
        _option(
            "--recorded-at",
            "TIME",
            "When the recording began. Default: the time in its file name or its metadata.",
        ),
    ] = None,
    html: Annotated[
        Path | None, _option("--html", "FILE", "Write the events, with pictures, as one page.")
    ] = None,
    url: Annotated[
        str | None,
        _option(
            "--url", "URL", "The server's address. Default: the one on this machine.", "Server"
        ),
    ] = None,
    model: Annotated[
        str | None,
        _option("--model", "NAME", "The model to ask, if the server has several.", "Server"),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Find when something happened, in recordings or in the journal of watch.

    Answers are kept for a week, so Ctrl-C loses nothing, and another threshold costs no call.
    """
    from jetson_kit.find.kept import no_answers
    from jetson_kit.find.request import Request, prepare
    from jetson_kit.find.search import Search
    from jetson_kit.host.oom import CLIENT_SCORE, set_oom_score
    from jetson_kit.watch.memory import limit_heap_growth
    from jetson_kit.watch.report_page import check_writable

    times = periods.period(since, until), periods.recorded_at(recorded_at)
    request = Request(words or [], config, rule, threshold, name, camera or [], *times)
    if html:
        check_writable(html)
    # Decoding takes a whole core, which live cameras need more.
    os.nice(_BEHIND_A_WATCH)
    set_oom_score(CLIENT_SCORE)
    limit_heap_growth(reuse_frames=True)
    home, view = Home.current(), _SearchView(shows_events=not as_json)
    with reporting() as report:

        def emit(event: Event) -> None:
            view.clear()
            report(event)

        settings, asked, footage = prepare(request, home, emit)
        search = Search(home, asked, footage, view.show_event, view.show_progress, emit)
        try:
            search.run(url or settings.url, model or settings.model)
        except (KeyboardInterrupt, KitError):
            view.clear()
            if any(each.searched_s for each in search.result().coverage):
                _conclude(search.result(), html, as_json)
                tell("The answers so far are kept. The same command goes on from them.")
            raise
    view.clear()
    _conclude(result := search.result(), html, as_json)
    if result.errors:
        raise InputError(
            f"{len(result.errors)} of the files could not be read to the end.",
            evidence=result.errors[:5],
            next_step="copy them again, or repair each: ffmpeg -i FILE clip.mp4",
        )
    if result.unanswered and result.unanswered == result.calls + result.reused:
        raise no_answers([])


def _conclude(result: "SearchResult", html: Path | None, as_json: bool) -> None:
    from jetson_kit.find import report

    if html:
        report.save_page(html, result)
        tell(f"Wrote {html}.")
    if as_json:
        say_json(result.document())
        return
    say("\n".join([report.headline(result), *report.time_origins(result)]))
    if not result.events and result.misses:
        say(f"{report.misses_heading(result)}:")
        for miss in result.misses:
            _say_event(miss, indent="  ")
    if rows := report.unsearched_rows(result):
        say("Not searched:")
        say_rows(rows, indent="  ")


def _say_event(event: "FoundEvent", indent: str = "") -> None:
    from jetson_kit.find.report import event_facts

    say(f"{indent}{place(event.source)}  {event_facts(event)}")
    if event.picture:
        say(f"{indent}  {event.picture}")


class _SearchView:
    """Events as they are found, above one line of progress on a terminal."""

    def __init__(self, *, shows_events: bool) -> None:
        self._shows_events, self._has_line = shows_events, False
        self._told_at = time.monotonic()

    def show_event(self, event: "FoundEvent") -> None:
        if self._shows_events:
            self.clear()
            _say_event(event)

    def show_progress(self, progress: "SearchProgress") -> None:
        left = "" if progress.left_s is None else f", about {length(progress.left_s)} left"
        text = f"Searched {length(progress.done_s)} of {length(progress.total_s)}{left}."
        if sys.stderr.isatty():
            self.clear()
            tell(text, end="")
            self._has_line = True
        elif time.monotonic() >= self._told_at + _LINE_EVERY_S:
            self._told_at = time.monotonic()
            tell(text)

    def clear(self) -> None:
        if self._has_line:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)
        self._has_line = False
