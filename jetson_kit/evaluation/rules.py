"""Which rules `eval` tests: the wordings typed, those of a `watch` file, or the labels' own."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from jetson_kit.errors import UsageError
from jetson_kit.evaluation.labels import Label, answers_rule, questions_in
from jetson_kit.events import Emit, Note
from jetson_kit.tomlfile import did_you_mean
from jetson_kit.watch.settings import Rule, WatchSettings, read_settings
from jetson_kit.watch.settings.values import Period, Text

_EXAMPLE = 'jetson-cosmos eval PATH --alert "Is there a person?"'


def settings_to_test(
    labels: Sequence[Label],
    alerts: Sequence[str],
    config: Path | None,
    flags: Mapping[str, Any],
    camera: str | None,
    emit: Emit,
) -> WatchSettings:
    """`flags` are keys of a rule, and None for what was not given. A flag beats the file."""
    if config and alerts:
        raise UsageError("Give --alert or --config, not both.", next_step=_EXAMPLE)
    settings = read_settings(config, complete=False) if config else WatchSettings()
    if camera:
        names = [each.name for each in settings.camera if each.name]
        if camera not in names:
            raise UsageError(
                f"No camera is named {camera}.{did_you_mean(camera, names)}",
                next_step="give --config, and the name of one of its [[camera]] tables",
            )
        settings = settings.model_copy(
            update={"camera": [c for c in settings.camera if c.name == camera]}
        )
    if config:
        rules = _labelled_rules(settings, labels, config, camera, emit)
        tables = [rule.model_dump(by_alias=True) for rule in rules]
    elif questions := list(dict.fromkeys(alerts)) or questions_in(labels):
        tables = [
            {"name": "alert" if number == 1 else f"alert-{number}", "alert": question}
            for number, question in enumerate(questions, 1)
        ]
    else:
        raise UsageError(
            "Give a question with --alert, or rules with --config.", next_step=_EXAMPLE
        )
    given = {key: value for key, value in flags.items() if value is not None}
    try:
        return settings.model_copy(
            update={"rule": [Rule.model_validate(t | given) for t in tables]}
        )
    except ValidationError as error:
        raise _wrong_flag(str(next(iter(error.errors()[0]["loc"]), "think")), error) from None


def questions_to_try(typed: Sequence[str]) -> list[str]:
    try:
        return TypeAdapter(list[Text]).validate_python(typed)
    except ValidationError as error:
        raise _wrong_flag("try", error) from None


def interval_of(typed: str) -> float:
    try:
        return TypeAdapter[float](Period).validate_python(typed)
    except ValidationError as error:
        raise _wrong_flag("every", error) from None


def _labelled_rules(
    settings: WatchSettings, labels: Sequence[Label], config: Path, camera: str | None, emit: Emit
) -> list[Rule]:
    rules = [r for r in settings.rule if r.alert and (not camera or r.covers(settings.camera[0]))]
    if not rules:
        raise UsageError(f"{config} has no alert rule to test.", next_step=_EXAMPLE)
    named = [rule for rule in rules if any(answers_rule(label, rule) for label in labels)]
    if named and all(label.question for label in labels):
        for rule in (rule for rule in rules if rule not in named):
            emit(Note(f"No label is for the rule {rule.name}, so it is not tested."))
        return named
    if len(rules) > 1:
        emit(Note("Labels that name no rule count for every rule. A rule column keeps them apart."))
    return rules


def _wrong_flag(key: str, error: ValidationError) -> UsageError:
    what = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input should", "it must")
    return UsageError(f"--{key}: {what}.", next_step="jetson-cosmos eval --help")
