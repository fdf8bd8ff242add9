"""Making the changes that findings propose."""

import subprocess
from collections.abc import Iterable

from jetson_kit.errors import HostError, UsageError
from jetson_kit.host.facts import SYSROOT_VARIABLE, is_own_machine
from jetson_kit.host.findings import Change, Finding
from jetson_kit.host.privileges import as_root
from jetson_kit.prepare.board_checks import END_DESKTOP


def refuse_a_copy() -> None:
    if not is_own_machine():
        raise UsageError(
            f"--fix changes this machine, but {SYSROOT_VARIABLE} describes another.",
            next_step="run jetson-cosmos doctor --fix on the board",
        )


def changes_for(findings: Iterable[Finding]) -> list[Change]:
    """Those that interrupt come last, and the desktop last of all: this terminal may be on it."""
    changes = [change for finding in findings for change in finding.changes]
    return sorted(changes, key=lambda c: (bool(c.interrupts), c is END_DESKTOP, c.reboots))


def make(change: Change) -> None:
    try:
        for command in change.commands:
            if change.as_root:
                as_root(*command, given=b"YES\n" if change.reboots else b"")
            else:
                subprocess.run(command, check=True)
    except (HostError, OSError, subprocess.CalledProcessError) as error:
        raise HostError(
            "The change failed.",
            evidence=error.evidence if isinstance(error, HostError) else [str(error)],
            next_step=f"run it yourself, because it may ask a question: {change.typed}",
        ) from error
