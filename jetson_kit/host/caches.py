"""Dropping the page cache, which CUDA on a Jetson cannot always claim back by itself."""

import getpass
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

from jetson_kit.errors import HostError
from jetson_kit.host.facts import is_own_machine, sysroot
from jetson_kit.host.telemetry import Telemetry

SUDOERS_FILE = Path("/etc/sudoers.d/jetson-cosmos")
_SYSTEM_PATH = "/usr/sbin:/sbin:/usr/bin:/bin"


def drop_command() -> list[str]:
    sysctl = shutil.which("sysctl", path=_SYSTEM_PATH) or "/usr/sbin/sysctl"
    return [sysctl, "-w", "vm.drop_caches=3"]


def drop_caches() -> bool:
    """As root, by `sudo -n` or through jtop, never with a prompt. Returns whether one worked."""
    if is_own_machine():
        os.sync()
    try:
        (sysroot() / "proc/sys/vm/drop_caches").write_text("3\n")
    except OSError:
        if not is_own_machine():
            return False
        if _succeeds(["sudo", "-n", *drop_command()]):
            return True
        with Telemetry() as telemetry:
            return telemetry.drop_caches()
    return True


def sudoers_rule(user: str | None = None) -> str:
    """Allows that one command, with those arguments, and nothing else."""
    escaped = [re.sub(r"([\\=:,!() ])", r"\\\1", word) for word in drop_command()]
    name = re.sub(r"([^\w.-])", r"\\\1", user or getpass.getuser())
    return f"{name} ALL=(root) NOPASSWD: {' '.join(escaped)}\n"


def needs_sudoers_rule() -> bool:
    if os.geteuid() == 0 or not is_own_machine() or not shutil.which("sudo"):
        return False
    # -k sets aside a password that was typed a moment ago, which a later start won't have.
    return not _succeeds(["sudo", "-k", "-n", *drop_command()])


def install_sudoers_rule() -> None:
    """Asks for the user's password. The rule is checked first, since a bad one locks sudo."""
    with tempfile.NamedTemporaryFile("w") as draft:
        draft.write(sudoers_rule())
        draft.flush()
        check = ["visudo", "-cqf", draft.name]
        install = ["install", "-m", "0440", draft.name, str(SUDOERS_FILE)]
        for step in (check, install):
            if subprocess.run(["sudo", *step], check=False).returncode:
                raise HostError(
                    f"{SUDOERS_FILE} was not written.",
                    next_step="jetson-cosmos setup offers it again; serve works without it",
                )


def _succeeds(command: list[str]) -> bool:
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, check=False
        )
    except (OSError, subprocess.TimeoutExpired):
        return False
    return done.returncode == 0
