"""What keeps the rules from doing their job now, in the words that the page shows. Pure."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from jetson_kit.dashboard.refusals import sentence
from jetson_kit.errors import KitError
from jetson_kit.watch.history.problems import Problem, is_resting
from jetson_kit.watch.state import CameraState, WatchSnapshot

Tone = Literal["", "good", "warn", "bad"]

_NO_CHECKS = "No rule is being checked."
_STATUS = "jetson-cosmos status"
_SERVER_STATES: dict[str, tuple[str, Tone, str]] = {
    "starting": ("Model starting", "warn", "It takes a few minutes."),
    "recovering": ("Model restarting", "warn", "It failed, and is being started again."),
    "stopped": ("Model stopped", "bad", _NO_CHECKS),
    "failed": ("Model failed", "bad", _NO_CHECKS),
}
_CAMERA_STATES = {
    "stale": "gives no picture",
    "lost": "gives no picture",
    "black": "has a black picture",
    "covered": "is covered",
    "frozen": "is frozen",
}
_PROBLEMS: dict[str, tuple[str, Tone]] = {
    "output": ("Alerts are not being delivered", "bad"),
    "disk": ("Alerts or pictures may not be stored", "warn"),
    "rule": ("A rule has got worse", "warn"),
}


@dataclass(frozen=True)
class Fault:
    key: str
    title: str
    tone: Tone
    lines: tuple[str, ...]
    next: str | None = None
    camera: str | None = None
    since: datetime | None = None


def model_fault(server: Mapping[str, Any], snapshot: WatchSnapshot) -> Fault | None:
    """A server that calls itself ready is not believed while its checks fail or hang."""
    since = snapshot.server_error_since
    if server["state"] not in ("ready", "checking"):
        title, tone, effect = _SERVER_STATES.get(
            server["state"], ("Model not answering", "bad", _NO_CHECKS)
        )
        lines = filter(None, [(server.get("detail") or "").partition("\n")[0], effect])
        return Fault("model", title, tone, tuple(lines), server.get("next"), since=since)
    if snapshot.server_error:
        is_failing = snapshot.model_status == "failing"
        title = "Model failing its checks" if is_failing else "Model not answering"
        return Fault("model", title, "bad", (snapshot.server_error,), _STATUS, since=since)
    return None


def other_faults(
    snapshot: WatchSnapshot, settings_problem: KitError | None, problems: Iterable[Problem]
) -> Iterator[Fault]:
    """`problems` are those of `status`, which knows of more than the snapshot does."""
    if problem := settings_problem:
        lines = problem.message, *problem.evidence, "The rules from before that edit keep running."
        yield Fault("settings", "The rules file has a mistake", "bad", lines, problem.next_step)
    yield from filter(None, map(_camera_fault, snapshot.cameras))
    if snapshot.overloaded and not snapshot.server_error:
        load = (
            f"It manages {snapshot.checks_per_s:.1f} checks a second, and the rules need "
            f"{snapshot.needed_per_s:.1f}. Alerts may be late."
        )
        yield Fault("load", "The board cannot keep up", "warn", (load,))
    if not snapshot.clock_trusted:
        effect = "Every rule is checked at all hours until it is set."
        yield Fault("clock", "The board's clock is wrong", "warn", (effect,), "timedatectl")
    # A full disk may also keep the figures of `status` from being written.
    found = [*problems, Problem("disk", snapshot.journal_error or "")]
    for kind, (title, tone) in _PROBLEMS.items():
        if said := {sentence(e.message): None for e in found if e.kind == kind and e.message}:
            yield Fault(kind, title, tone, tuple(said))


def _camera_fault(camera: CameraState) -> Fault | None:
    if not (words := _CAMERA_STATES.get(camera.status)) or is_resting(camera.document()):
        return None
    lines = (camera.message,) if camera.message else ()
    title, key = f"{camera.name} {words}", f"camera {camera.name}"
    return Fault(key, title, "warn", lines, camera=camera.name, since=camera.since)
