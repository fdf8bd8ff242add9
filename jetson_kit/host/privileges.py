"""Being the user for everything but the few commands that need root."""

import os
import pwd
import shutil
import subprocess
from collections.abc import Callable
from contextlib import suppress

from jetson_kit.errors import HostError


def own_name() -> str:
    try:
        return pwd.getpwuid(os.geteuid()).pw_name
    except KeyError:
        return str(os.geteuid())


def came_through_sudo() -> bool:
    return os.getuid() == 0 and os.environ.get("SUDO_USER", "root") != "root"


def act_as_sudo_user() -> bool:
    """Under sudo, see files and Docker as its caller does. Returns whether that was a change."""
    if not came_through_sudo():
        return False
    try:
        user = pwd.getpwnam(os.environ["SUDO_USER"])
    except KeyError:
        return False
    os.environ.update(HOME=user.pw_dir, USER=user.pw_name, LOGNAME=user.pw_name)
    os.initgroups(user.pw_name, user.pw_gid)
    os.setegid(user.pw_gid)
    os.seteuid(user.pw_uid)
    return True


def as_root(*argv: str, given: bytes = b"", meanwhile: Callable[[], None] = lambda: None) -> str:
    """Run a command as root, through sudo if need be, and return its output."""
    root = 0 if os.getuid() == 0 else None
    if root is None and not shutil.which("sudo"):
        raise HostError("This needs root, and there is no sudo.", next_step="install sudo")
    pipe = subprocess.PIPE
    command = ["sudo", "--", *argv] if root is None else argv
    with subprocess.Popen(
        command, stdin=pipe, stdout=pipe, stderr=pipe, user=root, group=root
    ) as child:
        pending: bytes | None = given
        output = None
        while output is None:
            with suppress(subprocess.TimeoutExpired):
                output = child.communicate(pending, timeout=1)
            pending = None
            meanwhile()
    said, complaint = (each.decode(errors="replace") for each in output)
    if child.returncode:
        raise HostError(
            f"This failed: {' '.join(command)}",
            evidence=complaint.splitlines()[-5:],
            next_step="correct that, then run the command again",
        )
    return said
