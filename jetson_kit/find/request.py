"""From what was typed after `find` to a rule, its footage and a server."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from pydantic import ValidationError

from jetson_kit.errors import InputError, UsageError
from jetson_kit.events import Emit, WarningEvent
from jetson_kit.find.footage import Footage, journal_footage, recorded_footage
from jetson_kit.host.home import Home
from jetson_kit.media.cameras import is_camera
from jetson_kit.media.kinds import kind_of
from jetson_kit.media.recordings import check_recording
from jetson_kit.tomlfile import did_you_mean
from jetson_kit.validation import explain
from jetson_kit.watch.recording_times import check_one_recording, recordings_in
from jetson_kit.watch.settings import CameraSettings, Rule, WatchSettings, read_settings
from jetson_kit.watch.settings.regions import WHOLE

# With a comma, a yes-or-no question may follow: "When it rains, is the gate open?"
_OPEN_QUESTION = re.compile(r"(when|where|who|what|which|why|how) [^,?]*\??", re.IGNORECASE)
_EXAMPLE = 'jetson-cosmos find "Is there a red car?" --since yesterday'


@dataclass(frozen=True)
class Request:
    words: Sequence[str]
    """The question, unless a rule is named, and then files and folders."""
    config: Path | None
    rule_name: str | None
    threshold: str | None
    name: str | None
    cameras: Sequence[str]
    period: tuple[datetime | None, datetime | None]
    recorded_at: datetime | None


def prepare(request: Request, home: Home, emit: Emit) -> tuple[WatchSettings, Rule, list[Footage]]:
    settings = read_settings(request.config, complete=False) if request.config else WatchSettings()
    rule, typed = _rule(request, settings)
    if not typed:
        if request.recorded_at:
            raise UsageError("--recorded-at needs a video file.", next_step="name the file")
        wanted, name = request.cameras or rule.cameras, request.name or settings.name
        return settings, rule, journal_footage(home, name, wanted, settings.camera, request.period)
    if request.name:
        raise UsageError("--name chooses a journal, not files.", next_step="leave one of them out")
    paths = list(dict.fromkeys(path for each in typed for path in _paths(each)))
    check_one_recording(request.recorded_at, len(paths))
    camera, needs_time = _camera(request, settings, rule, emit), any(request.period)
    footage = recorded_footage(
        paths, camera, request.period, request.recorded_at, needs_time=needs_time, emit=emit
    )
    parts = [part for each in footage for part in each.parts]
    if untimed := [part for part in parts if not part.time and not part.is_damaged]:
        if needs_time and len(untimed) == len(paths):
            raise UsageError(
                f"--since and --until need the true time of {untimed[0].name}, which is not known.",
                next_step='give it, as in --recorded-at "2026-03-01 18:00:00"',
            )
        if rule.hours and not needs_time:
            text = (
                f"The true time of {untimed[0].name} is not known, so it is searched at all hours."
            )
            emit(WarningEvent(f"{text}\n  Next: give --recorded-at"))
    return settings, rule, footage


def _rule(request: Request, settings: WatchSettings) -> tuple[Rule, Sequence[str]]:
    """The rule, and the words that name files."""
    words, rules = request.words, {rule.name: rule for rule in settings.rule}
    if request.rule_name:
        if not request.config:
            raise UsageError("--rule needs its rules file.", next_step="add --config watch.toml")
        if request.rule_name not in rules:
            raise UsageError(
                f"{request.config} has no rule named {request.rule_name}."
                + did_you_mean(request.rule_name, rules),
                next_step=f"name one of these: {', '.join(rules)}" if rules else "add a [[rule]]",
            )
        fields = rules[request.rule_name].model_dump(by_alias=True)
    elif not words or not words[0].strip() or os.path.exists(words[0]):
        raise UsageError(
            "Give a yes-or-no question first, or --config with --rule.", next_step=_EXAMPLE
        )
    elif _OPEN_QUESTION.fullmatch(words[0].strip()):
        raise UsageError(
            "The model is asked about each frame, so the question needs a yes or a no.",
            evidence=["The times then come from the frames."],
            next_step=_EXAMPLE,
        )
    else:
        fields, words = {"name": "find", "alert": words[0]}, words[1:]
    if request.threshold is not None:
        fields["threshold"] = request.threshold
    try:
        return Rule.model_validate(fields), words
    except ValidationError as error:
        flag = "--threshold" if error.errors()[0]["loc"] == ("threshold",) else "QUESTION"
        what = explain(error, Rule)[0].partition(": ")[2].rstrip(".")
        raise UsageError(f"{flag}: {what}.", next_step="jetson-cosmos find --help") from None


def _paths(typed: str) -> list[Path]:
    path = Path(os.path.expanduser(typed))
    if os.path.isdir(path):
        return recordings_in(path)
    if not os.path.isfile(path) and (is_camera(typed) or "://" in typed):
        # The address may hold a password, so it is not repeated.
        raise InputError(
            "find reads recordings and the journal, not a live camera.",
            next_step='let watch keep its frames, with [journal] keep = "7d", and give --camera',
        )
    if not os.path.exists(path):
        raise InputError(
            f"There is no file or folder named {typed}.",
            next_step="check the path; a question of several words needs quotes around it",
        )
    if kind_of(path) is None:
        check_recording(path)
    return [path]


def _camera(
    request: Request, settings: WatchSettings, rule: Rule, emit: Emit
) -> CameraSettings | None:
    """The camera that recorded the files, whose region and ignored parts then apply."""
    known = {camera.name: camera for camera in settings.camera if camera.name}
    if request.cameras:
        if len(request.cameras) > 1 or request.cameras[0] not in known:
            raise UsageError(
                "With files, --camera names the one camera of --config that recorded them.",
                next_step=f"name one of these: {', '.join(known)}" if known else "leave it out",
            )
        return known[request.cameras[0]]
    covered = [camera for camera in settings.camera if rule.covers(camera)]
    if len(covered) > 1 and not rule.region and any(each.region != WHOLE for each in covered):
        text = "The whole picture is searched, since the rule's cameras have different regions."
        emit(WarningEvent(f"{text}\n  Next: name the one that recorded the files with --camera"))
    return covered[0] if len(covered) == 1 else None
