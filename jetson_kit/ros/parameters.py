"""Rules as parameters: `rules.NAME.KEY` is that key of a `[[rule]]`, and beats the file."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from jetson_kit.errors import UsageError
from jetson_kit.media.cameras.ros import SCHEME, topic_of
from jetson_kit.tomlfile import validated
from jetson_kit.watch.settings import WatchSettings, read_settings
from jetson_kit.watch.settings.regions import is_polygon

PREFIX = "rules."
DEFAULT_TOPIC = "image_raw"


class RuleParameters:
    """`base` gives the settings from the file and the flags."""

    def __init__(self, base: Callable[[], WatchSettings]) -> None:
        self._base = base
        self._changes: dict[str, Any] = {}

    def load(self) -> WatchSettings:
        return _laid_over(self._base(), self._changes)

    def change(self, values: Mapping[str, Any], apply: Callable[[WatchSettings], None]) -> None:
        """After a `KitError`, nothing has changed."""
        changes = {**self._changes, **values}
        apply(_laid_over(self._base(), changes))
        self._changes = changes


def settings_from(
    config: Path | None,
    topics: Sequence[str],
    questions: Mapping[str, Sequence[str]],
    url: str | None,
    name: str | None,
) -> WatchSettings:
    """The file, with the flags' cameras and rules added. `questions` has alert and prompt."""
    settings = read_settings(config, complete=False) if config else WatchSettings()
    tables = settings.model_dump(by_alias=True)
    for topic in topics or ([] if settings.camera else [DEFAULT_TOPIC]):
        tables["camera"].append({"name": topic, "source": SCHEME + topic})
    for camera in tables["camera"]:
        if camera["source"].startswith(SCHEME):
            topic_of(camera["source"])
    for key, stem in (("alert", "alert"), ("prompt", "caption")):
        for number, text in enumerate(questions[key], 1):
            tables["rule"].append({"name": stem if number == 1 else f"{stem}-{number}", key: text})
    tables |= {"url": url or settings.url, "name": settings.name or name}
    return validated(WatchSettings, tables, Path("The command line"))


def as_parameters(settings: WatchSettings) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for rule in settings.rule:
        # A parameter cannot hold a table, so `clues` and `fitted` come from the file alone.
        table = rule.model_dump(mode="json", by_alias=True, exclude={"name", "clues", "fitted"})
        if rule.region and is_polygon(rule.region):
            # A parameter cannot hold a list of lists.
            table["region"] = [number for point in table["region"] for number in point]
        values |= {f"{PREFIX}{rule.name}.{key}": value for key, value in table.items()}
    return values


def _laid_over(settings: WatchSettings, changes: Mapping[str, Any]) -> WatchSettings:
    tables = settings.model_dump(by_alias=True)
    rules = {table["name"]: table for table in tables["rule"]}
    for parameter, value in changes.items():
        name, _, key = parameter.removeprefix(PREFIX).rpartition(".")
        if not name:
            raise UsageError(f"{parameter} names no rule.", next_step="write rules.NAME.KEY")
        table = rules.setdefault(name, {"name": name})
        if value in (None, ""):
            table.pop(key, None)
        else:
            table[key] = value
    # Parameters come one at a time, so a rule without a question waits for one.
    tables["rule"] = [each for each in rules.values() if each.get("alert") or each.get("prompt")]
    idle = [each | {"alert": "?"} for each in rules.values() if each not in tables["rule"]]
    validated(WatchSettings, tables | {"rule": idle}, Path("A parameter"))
    return validated(WatchSettings, tables, Path("A parameter"))
