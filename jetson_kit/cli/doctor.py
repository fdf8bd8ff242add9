from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from jetson_kit.cli.app import command_app
from jetson_kit.cli.choices import choice_flags
from jetson_kit.cli.help import PlainCommand
from jetson_kit.cli.option_groups import with_groups
from jetson_kit.cli.output import JsonFlag, say, say_json, tell
from jetson_kit.cli.progress import reporting
from jetson_kit.cli.prompts import can_ask, confirm
from jetson_kit.cli.sudo import leave_sudo
from jetson_kit.doctor import fixing
from jetson_kit.errors import HostError, UsageError
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Choices

if TYPE_CHECKING:
    from jetson_kit.host.findings import Change, Finding

app = command_app()

_DEFAULT_REPORT = "jetson-cosmos-report.json"


class _Doctor(PlainCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        # Under sudo it is still the caller's group, keys and models that matter.
        leave_sudo(ctx)
        # typer has no flag whose value may be left out.
        named = [
            f"--report={_DEFAULT_REPORT}" if word == "--report" and after[:1] == "-" else word
            for word, after in zip(args, [*args[1:], "-"], strict=False)
        ]
        return super().parse_args(ctx, named)


@app.command(cls=_Doctor, epilog="Example: jetson-cosmos doctor --fix")
@with_groups(choices=choice_flags)
def doctor(
    choices: Choices,
    host: Annotated[
        str,
        typer.Option(
            metavar="ADDRESS",
            envvar="JETSON_COSMOS_HOST",
            help="The address on which serve will listen.",
            rich_help_panel="Network",
        ),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        typer.Option(
            min=1,
            max=65535,
            metavar="PORT",
            envvar="JETSON_COSMOS_PORT",
            help="The port on which serve will listen.",
            rich_help_panel="Network",
        ),
    ] = 8000,
    webui_port: Annotated[
        int,
        typer.Option(
            min=1,
            max=65535,
            metavar="PORT",
            help="The port on which the WebUI will listen.",
            rich_help_panel="Network",
        ),
    ] = 8090,
    fix: Annotated[
        bool,
        typer.Option("--fix", help="Repair what was found. It shows each change and asks first."),
    ] = False,
    yes: Annotated[
        bool,
        typer.Option(
            "--yes",
            help="With --fix, do not ask, unless a change would interrupt other work.",
        ),
    ] = False,
    report: Annotated[
        Path | None,
        typer.Option(
            metavar="[FILE]",
            help=f"Write a file to attach to a bug report. The default is {_DEFAULT_REPORT}.",
        ),
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Check this machine, and show how to fix each problem.

    The exit code is 4 if a problem would stop serve from starting.
    """
    from jetson_kit.doctor.examine import Examination, Ports, examine
    from jetson_kit.doctor.report import check_destination, write_report

    if yes and not fix:
        raise UsageError(
            "--yes works only together with --fix.", next_step="jetson-cosmos doctor --fix --yes"
        )
    if fix:
        fixing.refuse_a_copy()
    if report:
        check_destination(report)
    home = Home.current()

    def look() -> Examination:
        with reporting() as emit:
            found = examine(home, choices, Ports(host, port, webui_port), emit)
        if not as_json:
            _show(found.findings)
        return found

    found = look()
    changes = fixing.changes_for(found.findings)
    if fix and not changes:
        tell("There is nothing here that --fix can change.")
    elif fix and sum(_offer(change, yes) for change in changes):
        tell("\nChecking again.")
        found = look()
    if report:
        write_report(home, found, report)
        tell(f"Wrote {report}, without keys, names or addresses. Read it before you send it.")
    if as_json:
        say_json({"ok": not found.problems, "findings": [f.as_json() for f in found.findings]})
    if found.problems:
        checks = ", ".join(dict.fromkeys(each.check for each in found.problems))
        raise HostError(f"serve cannot start until this is fixed: {checks}.")


def _show(findings: "list[Finding]") -> None:
    for finding in findings:
        status = "ok" if finding.status == "ok" else finding.status.upper()
        say(f"{status:<8} {finding.check:<11} {finding.summary}")
        fixes = [f"Fix: {finding.fix}"] if finding.fix else []
        for line in (*finding.evidence, *fixes, *(f"Or: {each}" for each in finding.alternatives)):
            say(f"{'':<23}{line}")


def _offer(change: "Change", agreed: bool) -> bool:
    """Returns whether the change was made."""
    tell(f"\n{change.purpose}: {change.typed}\n  To undo: {change.undo}")
    if change.interrupts:
        tell(f"  {change.interrupts}")
    if not ((agreed and not change.interrupts) or confirm("  Do it?")):
        needs = "an answer at a terminal" if change.interrupts else "a terminal, or --yes"
        tell("  Skipped." if can_ask() else f"  Skipped: it needs {needs}.")
        return False
    try:
        fixing.make(change)
    except HostError as error:
        tell(f"  {error}")
        return False
    tell(f"  Done. Now {change.then}." if change.then else "  Done.")
    return True
