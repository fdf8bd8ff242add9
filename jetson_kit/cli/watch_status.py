"""The running watches, as `status` shows them."""

from collections.abc import Iterator, Sequence
from typing import Any

from jetson_kit.cli.output import say, say_rows

_WIDEST_CELL = 60


def show_watches(watches: Sequence[dict[str, Any]]) -> None:
    for watch in watches:
        heading = f"\nWatch {_cell(watch['name'])} (pid {watch['pid']})"
        if not watch["responding"]:
            say(f"{heading} is not responding.")
            continue
        rates = f"{watch['checks_per_s']:.1f} checks a second, {watch['needed_per_s']:.1f} needed"
        say(f"{heading}: {rates}")
        rows = [_row(camera, rule) for camera in watch["cameras"] for rule in camera["rules"]]
        say_rows([("CAMERA", "PICTURE", "RULE", "STATE", "SCORE", "LAG"), *rows], indent="  ")
        for note in _notes(watch):
            say(f"  {note}")


def show_problems(problems: Sequence[dict[str, Any]], check: bool) -> None:
    """Unless it is asked to check, it does not repeat the server's state."""
    shown = [each for each in problems if check or each["watcher"] or each["kind"] != "server"]
    if shown or check:
        say("\nProblems:" if shown else "\nAll is well.")
    for each in shown:
        where = f"Watch {_cell(each['watcher'])}: " if each["watcher"] else ""
        say(f"  {where}{each['message']}")


def _notes(watch: dict[str, Any]) -> Iterator[str]:
    if not watch.get("clock_trusted", True):
        yield "The clock may be wrong, so every rule is checked at all hours."
    needed, managed = watch.get("busiest_needed_per_s"), watch.get("managed_per_s")
    if needed and managed:
        yield f"Its busiest time needed {needed:.1f} checks a second. It manages {managed:.1f}."
    for output in watch["outputs"]:
        if dropped := output.get("dropped"):
            yield f"Events that {output['name']} never got: {dropped}."


def _row(camera: dict[str, Any], rule: dict[str, Any]) -> tuple[str, ...]:
    states = {"yes": "ALERT", "no": "clear", "unknown": "unknown", None: "captions"}
    idle = {"off": "switched off", "hours": "outside its hours", "paused": "paused"}
    still_open = " (alert open)" if rule["alert_id"] and rule["alert"] != "yes" else ""
    return (
        _cell(camera["name"]),
        camera["status"],
        _cell(rule["rule"]),
        (idle.get(rule.get("idle") or "") or states.get(rule["alert"], "unknown")) + still_open,
        "-" if rule["score"] is None else f"{rule['score']:.2f}",
        "-" if rule["lag_s"] is None else f"{rule['lag_s']:.1f} s",
    )


def _cell(text: str) -> str:
    return " ".join(text.split())[:_WIDEST_CELL]
