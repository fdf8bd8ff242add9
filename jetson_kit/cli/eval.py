import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.errors import ServerError, UsageError

if TYPE_CHECKING:
    from jetson_kit.evaluation.run import Evaluation

app = command_app()

_WAIT_S = 30 * 60
_INDENT = "   "


def _option(flag: str, metavar: str, text: str, panel: str | None = None) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False, rich_help_panel=panel)


@app.command(epilog='Example: jetson-cosmos eval photos/ --alert "Is there a person?"')
def evaluate_rules(
    path: Annotated[
        Path,
        typer.Argument(
            metavar="PATH",
            help="A folder with yes/ and no/ inside, a CSV or JSON file of labels, or a data set.",
        ),
    ],
    alert: Annotated[
        list[str] | None,
        _option("--alert", "QUESTION", "A yes-or-no question. Repeat it to compare wordings."),
    ] = None,
    config: Annotated[
        Path | None, _option("--config", "FILE", "Test the alert rules of this watch file.")
    ] = None,
    improve: Annotated[
        bool,
        typer.Option("--improve", help="Look for better questions, and print the rule to paste."),
    ] = False,
    tries: Annotated[
        list[str] | None,
        _option("--try", "QUESTION", "A question for --improve to try. May be repeated."),
    ] = None,
    wanted: Annotated[
        str | None,
        _option("--class", "NAME", "The class that means yes, in a data set with classes."),
    ] = None,
    html: Annotated[
        Path | None,
        _option("--html", "FILE", "Write a report with the scores and the wrong answers."),
    ] = None,
    every: Annotated[
        str, _option("--every", "SECONDS", "Check a frame of each clip this often. Default: 1.")
    ] = "1",
    fresh: Annotated[
        bool, typer.Option("--fresh", help="Ask again, instead of reusing the last day's answers.")
    ] = False,
    as_json: JsonFlag = False,
    threshold: Annotated[
        str | None,
        _option("--threshold", "SCORE", "The threshold to compare with. Default: 0.5.", "Rule"),
    ] = None,
    when: Annotated[
        str | None,
        _option("--when", "yes|no", "The answer that raises the alert. Default: yes.", "Rule"),
    ] = None,
    hold: Annotated[
        str | None,
        _option("--for", "SECONDS", "Alert only after the answer has held this long.", "Rule"),
    ] = None,
    window: Annotated[
        str | None,
        _option("--window", "SECONDS", "Ask about the last seconds as a clip, for motion.", "Rule"),
    ] = None,
    region: Annotated[
        str | None,
        _option("--region", "L,T,R,B", "Show the model only this part, as in 0.5,0,1,0.5.", "Rule"),
    ] = None,
    camera: Annotated[
        str | None,
        _option("--camera", "NAME", "Use the rules and region of this camera in --config.", "Rule"),
    ] = None,
    think: Annotated[
        bool,
        typer.Option(
            "--think",
            help="Let the model reason first. This is slower, and gives no scores.",
            rich_help_panel="Rule",
        ),
    ] = False,
    url: Annotated[
        str | None,
        _option("--url", "URL", "The server's address. Default: the one on this machine.", "Model"),
    ] = None,
    model: Annotated[
        str | None, _option("--model", "NAME", "The model, if the server has several.", "Model")
    ] = None,
) -> None:
    """Test alert rules on your own labelled pictures and clips, and make them better.

    It asks exactly as watch does. If it is interrupted, run it again to go on where it stopped.
    """
    from jetson_kit.evaluation.document import document_of
    from jetson_kit.evaluation.labels.files import read_labels
    from jetson_kit.evaluation.model import ModelUnderTest
    from jetson_kit.evaluation.report import html_report
    from jetson_kit.evaluation.retest import how_much_worse, what_changed
    from jetson_kit.evaluation.rules import interval_of, questions_to_try, settings_to_test
    from jetson_kit.evaluation.run import cases_for, evaluate
    from jetson_kit.host.files import write_atomically
    from jetson_kit.host.home import Home
    from jetson_kit.media.addresses import expand

    _check_report_path(html, path, config)
    flags = {"threshold": threshold, "when": when, "for": hold, "window": window, "region": region}
    every_s = interval_of(every)
    questions = questions_to_try(tries or []) if improve or tries else None
    with reporting() as emit:
        labels = read_labels(path, emit, wanted=wanted)
        settings = settings_to_test(
            labels, alert or [], config, {**flags, "think": think or None}, camera, emit
        )
        are_wordings = bool(alert) or not config
        cases = cases_for(
            labels, settings.rule, settings.camera, are_wordings=are_wordings, emit=emit
        )
        url, name = url or (settings.url and expand(settings.url)), model or settings.model
        with ModelUnderTest(Home.current(), url, name, wait=_WAIT_S, fresh=fresh, emit=emit) as it:
            try:
                evaluation = evaluate(cases, it, every_s=every_s, tries=questions, emit=emit)
            except (KeyboardInterrupt, ServerError):
                tell("The answers so far are saved. To go on, run it again without --fresh.")
                raise
    if it.reused:
        tell(f"{it.reused} answers were reused from the last day. --fresh asks again.")
    for result in (each.result for each in evaluation.rules):
        if change := what_changed(result.rule, it.setup):
            worse = how_much_worse(result.rule, result.current.balanced_accuracy)
            tell(f"Warning: {worse} {change}" if worse else f"{change} It is no worse for that.")
    if as_json:
        say_json(document_of(evaluation))
    else:
        _show(evaluation)
    if html:
        write_atomically(html, html_report(evaluation))
        tell(f"The report is in {html}.")


def _check_report_path(html: Path | None, *inputs: Path | None) -> None:
    if html is None:
        return
    folder = next(each for each in html.absolute().parents if each.exists())
    is_input = html.resolve() in [each.resolve() for each in inputs if each]
    is_special = html.exists() and not html.is_file()
    if is_input or is_special or not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise UsageError(f"The report cannot go to {html}.", next_step="give --html report.html")


def _show(evaluation: "Evaluation") -> None:
    from jetson_kit.evaluation import wording
    from jetson_kit.evaluation.rule_text import toml_of

    rows = wording.comparison(evaluation)
    say_rows([n, _short(question, 34), *rest] for n, question, *rest in rows)
    if winner := wording.winner_line(evaluation):
        say(f"\n{winner}")
    for number, tested in enumerate(evaluation.rules, 1):
        result, search, rule = tested.result, tested.search, tested.fitted
        say(f"\n{number}. {result.rule.question}")
        say_rows(wording.thresholds(result), indent=_INDENT)
        _say_wrapped(wording.findings(result, result.expected, result.replay))
        _say_wrapped(wording.warnings_for(result))
        if search:
            say("")
            tried = wording.tried_rows(result, search)
            say_rows(([_short(question, 60), *rest] for question, *rest in tried), indent=_INDENT)
            say("")
            _say_wrapped([wording.search_summary(result, search)])
        if search and (better := search.improvement):
            rule = better.rule
            _say_wrapped(f"- {each}" for each in wording.learned(result.rule, rule))
            _say_wrapped([wording.cost(better)])
            _say_wrapped(wording.findings(result, better.held_out, better.replay))
            _say_wrapped([wording.CAUTION])
        elif search and result.expected.accuracy < 1:
            _say_wrapped(['Add plain questions about what is visible, with --try "Is there ...?"'])
        elif not result.is_reliable:
            _say_wrapped(["To look for a better rule, add --improve."])
        if rule:
            say(f"{_INDENT}For your watch file:\n")
            say(textwrap.indent(toml_of(rule), _INDENT))


def _short(question: str, width: int) -> str:
    return textwrap.shorten(question, width, placeholder="...")


def _say_wrapped(lines: Iterable[str]) -> None:
    for line in lines:
        say(textwrap.fill(line, 100, initial_indent=_INDENT, subsequent_indent=_INDENT))
