"""What is unwell on a board. `status` imports this, so it stays light."""

import os
import shutil
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from jetson_kit.host.home import Home
from jetson_kit.units import MIB, format_size
from jetson_kit.watch.history.retests import Retests
from jetson_kit.watch.history.running import Figures

_LEAST_FREE_BYTES = 100 * MIB
"""With less, the next alerts' pictures and the history may not fit."""
_NO_FAULT = ("ok", "starting", "ended")


@dataclass(frozen=True)
class Problem:
    kind: Literal["server", "watch", "page", "camera", "output", "disk", "overload", "rule"]
    message: str
    watcher: str | None = None

    def document(self) -> dict[str, Any]:
        return asdict(self) | {"message": " ".join(self.message.split())}


def watch_problems(figures: Figures) -> Iterator[Problem]:
    """A rule that is switched off or outside its hours is none."""
    name = figures["name"]
    if not figures.get("responding", True):
        yield Problem("watch", "It is not responding, so its alerts cannot be trusted.", name)
        return
    if error := figures["server_error"]:
        yield Problem("server", f"Checks get no answer: {error}", name)
    for camera in figures["cameras"]:
        if camera["status"] not in _NO_FAULT and not is_resting(camera):
            said = f"Camera {camera['name']} is {camera['status']}. {camera['message'] or ''}"
            yield Problem("camera", said, name)
    for output in figures["outputs"]:
        if output["error"]:
            said = f"Cannot deliver to {output['name']}: {output['error']}."
            said += f" Waiting: {output['waiting']}."
            if wait_s := output.get("retry_in_s"):
                said += f" Next try in {wait_s} s."
            yield Problem("output", said, name)
    if error := figures.get("storage_error") or figures.get("journal_error"):
        yield Problem("disk", error, name)
    running = {rule["rule"] for camera in figures["cameras"] for rule in camera["rules"]}
    for rule, worse in Retests(Home.current(), name).problems().items():
        if rule in running:
            yield Problem("rule", worse, name)
    if figures["overloaded"]:
        rates = f"{figures['checks_per_s']:.1f} a second, of {figures['needed_per_s']:.1f} needed"
        yield Problem("overload", f"Checks cannot keep up: {rates}.", name)


def is_resting(camera: Figures) -> bool:
    """Dark or covered while none of its rules is checked, as behind a privacy shutter."""
    rules = camera["rules"]
    is_idle = bool(rules) and all(rule.get("idle") for rule in rules)
    return is_idle and camera["status"] in ("black", "covered")


def disk_problems(folder: Path) -> Iterator[Problem]:
    existing = next(each for each in (folder, *folder.absolute().parents) if os.path.exists(each))
    if not os.access(existing, os.W_OK):
        yield Problem("disk", f"{existing} cannot be written.")
    elif (free := shutil.disk_usage(existing).free) < _LEAST_FREE_BYTES:
        yield Problem("disk", f"The disk of {folder} has only {format_size(free)} free.")
