"""What is kept of the engine's last start, and reading logs as people save them."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from jetson_kit.diagnose.conclusion import diagnose
from jetson_kit.diagnose.diagnosis import Diagnosis
from jetson_kit.diagnose.lines import LONGEST_LINE, OVERLAP, without_escapes
from jetson_kit.diagnose.rule import FailureRule
from jetson_kit.errors import InputError
from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.home import Home
from jetson_kit.text import decoded


@dataclass(frozen=True)
class _Exit:
    exit_code: int | None = None
    oom_killed: bool = False
    was_ready: bool | None = None


def engine_log(home: Home) -> Path:
    return home.state / "engine.log"


def _exit_file(home: Home) -> Path:
    return home.state / "engine-exit.json"


def _verdict_file(home: Home) -> Path:
    return home.state / "engine-verdict.json"


def save_exit(home: Home, exit_code: int | None, oom_killed: bool, was_ready: bool | None) -> None:
    write_record(_exit_file(home), _Exit(exit_code, oom_killed, was_ready))


def save_verdict(home: Home, diagnosis: Diagnosis) -> None:
    """For a failure that the log cannot show. It wins over the exit that ending the engine gave."""
    write_record(_verdict_file(home), diagnosis)


def clear_exit(home: Home) -> None:
    """Forget the exit and the verdict, as a new start begins."""
    _exit_file(home).unlink(missing_ok=True)
    _verdict_file(home).unlink(missing_ok=True)


def diagnose_last_start(
    home: Home,
    *,
    exit_code: int | None = None,
    oom_killed: bool = False,
    was_ready: bool | None = None,
    extra_rules: Iterable[FailureRule] = (),
) -> Diagnosis:
    """An exit that the caller gives wins over what was saved."""
    if exit_code is None and not oom_killed:
        verdict = read_record(_verdict_file(home), Diagnosis)
        if verdict:
            return verdict
    saved = read_record(_exit_file(home), _Exit) or _Exit()
    try:
        log = engine_log(home).open("rb")
    except FileNotFoundError:
        raise InputError(
            "No engine has been started here, so there is no log to read.",
            next_step="jetson-cosmos serve, or name a log: jetson-cosmos diagnose FILE",
        ) from None
    with log:
        return diagnose(
            read_lines(log),
            exit_code=saved.exit_code if exit_code is None else exit_code,
            oom_killed=oom_killed or saved.oom_killed,
            was_ready=was_ready if saved.was_ready is None else saved.was_ready,
            extra_rules=extra_rules,
        )


def read_lines(file: IO[bytes]) -> Iterator[str]:
    """The lines that are not empty, without colours. A huge one comes in overlapping pieces."""
    rest = ""
    for text in decoded(file, errors="replace"):
        # A power cut leaves runs of NUL in a file.
        text = without_escapes(rest + text).replace("\r", "\n").replace("\0", "\n")
        *lines, rest = text.split("\n")
        yield from filter(None, lines)
        if len(rest) > LONGEST_LINE:
            yield rest
            rest = rest[-OVERLAP:]
    if rest:
        yield rest
