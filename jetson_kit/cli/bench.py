from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from jetson_kit.bench import options as choices
from jetson_kit.bench.options import Options
from jetson_kit.cli import bench_generate
from jetson_kit.cli.app import command_app
from jetson_kit.cli.output import JsonFlag, say, say_json, say_rows
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.values import IN_SECONDS
from jetson_kit.errors import ServerError, UnsupportedError, UsageError
from jetson_kit.host.files import whole_path
from jetson_kit.host.home import Home

if TYPE_CHECKING:
    from jetson_kit.bench.folder import Run

app = command_app()

_REPORT_NAME = "report.html"


def _request(metavar: str, text: str) -> object:
    return typer.Option(metavar=metavar, help=text, rich_help_panel="Requests")


@app.callback(
    invoke_without_command=True,
    subcommand_metavar="[report|generate ...]",
    epilog="Example: jetson-cosmos bench --workload image --concurrency 1,4 --label 25W",
)
def bench(
    context: typer.Context,
    url: Annotated[
        str | None,
        typer.Option("--url", metavar="URL", help="Measure this server, not the local one."),
    ] = None,
    workload: Annotated[
        list[str] | None,
        typer.Option(metavar="NAMES", help="What to send. Default: text,image,video."),
    ] = None,
    concurrency: Annotated[
        list[str] | None,
        typer.Option(metavar="COUNTS", help="Requests at the same time, such as 1,4. Default: 1."),
    ] = None,
    label: Annotated[
        str | None, typer.Option(metavar="NAME", help="The name of this run in reports.")
    ] = None,
    out: Annotated[Path | None, bench_generate.OUT] = None,
    model: Annotated[
        str | None, _request("NAME", "The model to measure, if the server has several.")
    ] = None,
    requests: Annotated[
        int | None,
        _request(
            "N", "How many to measure for each workload and concurrency. Default: 10 or more."
        ),
    ] = None,
    output_tokens: Annotated[
        int, _request("TOKENS", "The length of every answer.")
    ] = Options.output_tokens,
    prompt_words: Annotated[
        int | None, _request("WORDS", "The length of a text prompt. Default: 400, if that fits.")
    ] = None,
    picture_size: Annotated[
        str, _request("WxH", "The size of the pictures in the image workload.")
    ] = "{}x{}".format(*Options.picture_size),
    seed: Annotated[
        int, _request("N", "The random seed for the prompts and the pictures.")
    ] = Options.seed,
    timeout: Annotated[
        float,
        IN_SECONDS,
        _request("SECONDS", "A request that takes longer than this counts as failed."),
    ] = Options.timeout_s,
    as_json: JsonFlag = False,
) -> None:
    """Measure a server's speed on text, pictures and video. A rerun resumes where it stopped."""
    if context.invoked_subcommand:
        context.obj = as_json
        return
    options = Options(
        workloads=choices.parse_names(workload) if workload else Options.workloads,
        concurrencies=choices.parse_counts(concurrency) if concurrency else Options.concurrencies,
        requests=requests,
        output_tokens=output_tokens,
        prompt_words=prompt_words,
        picture_size=choices.parse_picture_size(picture_size),
        seed=seed,
        timeout_s=timeout,
    )
    from jetson_kit.bench import session, summary
    from jetson_kit.bench.report import write_report

    with reporting() as emit:
        run = session.bench(
            Home.current(),
            options,
            url=url,
            model=model,
            out=whole_path(out) if out else None,
            label=label,
            emit=emit,
        )
    html = run.folder / _REPORT_NAME
    write_report([run], html)
    if as_json:
        say_json(summary.document(run) | {"report": str(html)})
    else:
        _show(run)
        say(f"Report: {html}")
    _demand_success(run)


@app.command(epilog="Example: jetson-cosmos bench report runs/15W runs/25W --html modes.html")
def report(
    context: typer.Context,
    folders: Annotated[
        list[Path] | None,
        typer.Argument(metavar="RUN", help="A run's folder or label. Default: the last four runs."),
    ] = None,
    html: Annotated[Path, typer.Option(metavar="FILE", help="Where to write the report.")] = Path(
        "bench-report.html"
    ),
    as_json: JsonFlag = False,
) -> None:
    """Compare runs in one HTML file. It needs no server."""
    from jetson_kit.bench import summary
    from jetson_kit.bench.report import write_report
    from jetson_kit.bench.runs import load_runs
    from jetson_kit.bench.verdict import verdict

    if html.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"{html} is not an HTML file's name.", next_step="end it with .html")
    runs = load_runs(Home.current(), folders or [])
    html = whole_path(html)
    write_report(runs, html)
    if as_json or context.obj:
        say_json(
            {
                "runs": [summary.document(run) for run in runs],
                "report": str(html),
                "verdict": verdict(runs),
            }
        )
        return
    for run in runs:
        _show(run)
    say(verdict(runs))
    say(f"Report: {html}")


app.command(epilog=bench_generate.EXAMPLE)(bench_generate.generate)


def _show(run: "Run") -> None:
    from jetson_kit.bench import summary

    say_rows([("Run", run.heading.label), *summary.describe(run)])
    say()
    say_rows(summary.table(run))
    for remark in summary.remarks(run):
        say(remark)
    say()


def _demand_success(run: "Run") -> None:
    from jetson_kit.bench import summary

    valid, sent = summary.tally(run)
    if not sent:
        raise UnsupportedError(
            "The server accepts none of these workloads, so nothing was measured.",
            next_step="choose others with --workload, or a smaller --picture-size",
        )
    if valid < sent:
        raise ServerError(
            f"{sent - valid} of {sent} requests were not valid, and add no output to the figures.",
            next_step=f"see {run.folder}/cells/*/attempts.jsonl, and the server's log",
        )
