"""From what a form sends to the new text of the rules file. Pure."""

from collections.abc import Collection
from typing import Any

from jetson_kit.dashboard.addresses import changed_source
from jetson_kit.dashboard.refusals import FieldError, checked_table
from jetson_kit.dashboard.rules_file import Contents, Edit, Kind
from jetson_kit.dashboard.toml_tables import Changes, add_table, change_table, remove_table
from jetson_kit.errors import UsageError
from jetson_kit.watch.settings import CameraSettings, Rule
from jetson_kit.watch.settings.journal import JournalSettings

# What an empty field shows means the same when it is typed.
_NOTHING = {"hours": "always", "for": "at once"}


def drafted_rule(now: Contents, revision: str | None, changes: Changes) -> tuple[Rule, Changes]:
    """The rule as the changes would make it, and the changes to write. No revision: a new one."""
    index = None if revision is None else now.index_of("rule", revision)
    old = {} if index is None else now.tables["rule"][index]
    changes = {
        key: None if str(value).strip().lower() == _NOTHING.get(key) else value
        for key, value in changes.items()
    }
    if old and changes.keys() & {"alert", "prompt"}:
        # They were learned for the old question.
        changes = {"clues": None, "fitted": None} | changes
    table = _changed(old, changes)
    if table.get("zoom") and table.get("when") == "no":
        raise FieldError(
            when="A close look cannot show that a thing is missing. "
            "Choose Yes, or switch the close look off under More."
        )
    cameras = {camera.name for camera in now.settings.camera}
    gone = [name for name in _listed(table.get("cameras")) if name not in cameras]
    question = "prompt" if "prompt" in table else "alert"
    found = {
        question: "" if str(table.get(question, "")).strip() else "Write a question.",
        "name": _name_problem(now, "rule", index, table),
        "cameras": f"There is no camera named {gone[0]}." if gone else "",
    }
    return checked_table(Rule, table, **found), changes


def save_rule(now: Contents, revision: str | None, changes: Changes) -> Edit:
    rule, changes = drafted_rule(now, revision, changes)
    if revision is None:
        return Edit(f"Added the rule {rule.name}.", add_table(now.text, "rule", changes))
    index = now.index_of("rule", revision)
    is_renamed = rule.name != now.settings.rule[index].name
    renamed = change_table(now.text, "rule", index, {"name": rule.name}) if is_renamed else None
    text = change_table(now.text, "rule", index, changes)
    return Edit(f"Changed the rule {rule.name}.", text, renamed)


def drafted_source(now: Contents, revision: str | None, typed: str) -> str:
    saved = now.settings.camera[now.index_of("camera", revision)].source if revision else ""
    return changed_source(typed, saved)


def save_camera(now: Contents, revision: str | None, changes: Changes) -> Edit:
    changes = _only(changes, ("name", "source", "region"))
    if "source" in changes or revision is None:
        changes["source"] = drafted_source(now, revision, str(changes.get("source") or ""))
    if revision is None:
        name = _checked_camera(now, None, _changed({}, changes))
        return Edit(f"Added the camera {name}.", add_table(now.text, "camera", changes))
    index = now.index_of("camera", revision)
    old_name = now.shown["camera"][index]["name"]
    # A camera with no name is known by its address, so a new address would start a new history.
    changes = {"name": old_name} | changes
    name = _checked_camera(now, index, _changed(now.tables["camera"][index], changes))
    is_renamed = name != now.settings.camera[index].name
    text = _camera_renamed(now, index, old_name, name) if is_renamed else now.text
    del changes["name"]
    changed = change_table(text, "camera", index, changes)
    return Edit(f"Changed the camera {name}.", changed, text if is_renamed else None)


def remove(now: Contents, kind: Kind, revision: str) -> Edit:
    index = now.index_of(kind, revision)
    name, text = now.shown[kind][index]["name"], now.text
    for number, rule in enumerate(now.settings.rule if kind == "camera" else ()):
        if name not in (rule.cameras or ()):
            continue
        if not (others := [each for each in rule.cameras or () if each != name]):
            raise UsageError(
                f"The rule {rule.name} watches only this camera.",
                next_step="change or delete that rule first",
            )
        text = change_table(text, "rule", number, {"cameras": others})
    return Edit(f"Removed the {kind} {name}.", remove_table(text, kind, index))


def save_journal(now: Contents, changes: Changes) -> Edit:
    journal = checked_table(JournalSettings, _changed(now.tables.get("journal", {}), changes))
    summary = f"Turned the journal {'on' if journal.keep else 'off'}."
    return Edit(summary, change_table(now.text, "journal", None, changes))


def _checked_camera(now: Contents, index: int | None, table: dict[str, Any]) -> str:
    problem = _name_problem(now, "camera", index, table)
    return checked_table(CameraSettings, table, name=problem).name or ""


def _camera_renamed(now: Contents, index: int, old: str, new: str) -> str:
    text = change_table(now.text, "camera", index, {"name": new})
    for number, rule in enumerate(now.settings.rule):
        if old in (rule.cameras or ()):
            cameras = [new if each == old else each for each in rule.cameras or ()]
            text = change_table(text, "rule", number, {"cameras": cameras})
    return text


def _name_problem(now: Contents, kind: Kind, index: int | None, table: dict[str, Any]) -> str:
    name = str(table.get("name", "")).strip()
    others = {each["name"] for number, each in enumerate(now.shown[kind]) if number != index}
    if name in others:
        return f"Another {kind} has this name."
    return "" if name else f"Give the {kind} a name."


def _changed(table: Changes, changes: Changes) -> dict[str, Any]:
    return {key: value for key, value in {**table, **changes}.items() if value is not None}


def _only(changes: Changes, keys: Collection[str]) -> dict[str, Any]:
    if unknown := sorted(changes.keys() - set(keys)):
        raise UsageError(f"The page cannot change a camera's {unknown[0][:40]}.")
    return dict(changes)


def _listed(names: Any) -> list[str]:
    return [str(each).strip() for each in (names if isinstance(names, list) else [names]) if each]
