"""What a check finds, and the changes that would put it right."""

import shlex
from dataclasses import dataclass
from typing import Any, Literal

from jetson_kit.errors import KitError

Status = Literal["ok", "warning", "problem"]
"""A problem would stop `serve`."""

FETCH = "run jetson-cosmos setup with the same flags, or jetson-cosmos bundle install FILE"


@dataclass(frozen=True)
class Change:
    purpose: str
    commands: tuple[tuple[str, ...], ...]
    undo: str
    as_root: bool = True
    interrupts: str | None = None
    """Whose work it ends. Only a person's answer allows such a change."""
    then: str | None = None
    """What is left for the user to do."""
    reboots: bool = False
    """The command asks whether to reboot, and changes nothing unless it is told YES."""

    @property
    def typed(self) -> str:
        sudo = "sudo " if self.as_root else ""
        return " && ".join(sudo + shlex.join(command) for command in self.commands)


@dataclass(frozen=True)
class Finding:
    check: str
    status: Status
    summary: str
    evidence: tuple[str, ...] = ()
    advice: str | None = None
    """The fix in words, where the changes do not say it all."""
    changes: tuple[Change, ...] = ()
    alternatives: tuple[str, ...] = ()

    @property
    def fix(self) -> str | None:
        steps = (each.typed + (f", then {each.then}" if each.then else "") for each in self.changes)
        return self.advice or "; ".join(steps) or None

    def as_json(self) -> dict[str, Any]:
        return {
            "check": self.check,
            "status": self.status,
            "summary": self.summary,
            "evidence": list(self.evidence),
            "fix": self.fix,
            "alternatives": list(self.alternatives),
        }


def from_error(
    check: str, error: KitError, *changes: Change, status: Status = "problem"
) -> Finding:
    advice = None if changes else error.next_step
    return Finding(
        check, status, error.message, error.evidence, advice, changes, error.alternatives
    )
