"""Python environments of their own for the heavy extras, installed on first use."""

import atexit
import os
import re
import shutil
import signal
import subprocess
import sys
import venv
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from jetson_kit.errors import BusyError, DownloadError
from jetson_kit.events import Emit, Note
from jetson_kit.host import locks
from jetson_kit.host.files import write_atomically
from jetson_kit.host.home import APP_NAME, Home

_STEP = re.compile(r"\s*(Downloading \S+ \([\d.]+ [MG]B\)|Installing collected packages)")


def requirements_of(extra: str, elsewhere: Mapping[str, str] | None = None) -> list[str]:
    """What an extra adds to the kit, for this Python or for the marker values of another."""
    markers = dict(elsewhere or {})
    declared = [Requirement(line) for line in metadata.requires(APP_NAME) or []]
    added = [
        each
        for each in declared
        if each.marker
        and each.marker.evaluate({**markers, "extra": extra})
        and not each.marker.evaluate({**markers, "extra": ""})
    ]
    for each in added:
        each.marker = None
    return sorted(str(each) for each in added)


def find_environment(home: Home, extra: str) -> Path | None:
    """The Python that has the extra: ours if it was installed with the kit."""
    if all(_is_installed(Requirement(line)) for line in requirements_of(extra)):
        return Path(sys.executable)
    folder = home.environments / extra
    python, receipt = folder / "bin" / "python", folder / "installed.txt"
    whole = python.exists() and receipt.exists() and receipt.read_text() == _receipt(extra)
    return python if whole else None


def ensure_environment(
    home: Home, extra: str, emit: Emit, *, offline: bool = False, wheels: Path | None = None
) -> Path:
    """The Python that has the extra, installed now if need be, from `wheels` alone if given."""
    if python := find_environment(home, extra):
        return python
    if offline:
        raise DownloadError(
            f"The {extra} packages are not installed, and --offline forbids a download.",
            next_step="jetson-cosmos setup, with a network",
        )
    folder = home.environments / extra
    busy = BusyError(f"Another command is installing the {extra} packages.", next_step="wait")
    with locks.hold(folder.with_suffix(".lock"), busy, wait_s=3600) as lock:
        if python := find_environment(home, extra):
            return python
        emit(Note(f"Installing the {extra} packages into {folder}. This happens once."))
        shutil.rmtree(folder, ignore_errors=True)
        venv.create(folder, with_pip=False, symlinks=True)
        python = folder / "bin" / "python"
        source = ["--no-index", "--find-links", str(wheels)] if wheels else []
        _pip_install(python, [*source, *requirements_of(extra)], extra, lock, emit)
        # Written last, so that an interrupted install is never taken for a whole one.
        write_atomically(folder / "installed.txt", _receipt(extra))
    return python


def _receipt(extra: str) -> str:
    return "\n".join(["python {}.{}".format(*sys.version_info), *requirements_of(extra), ""])


def _is_installed(requirement: Requirement) -> bool:
    try:
        return requirement.specifier.contains(metadata.version(requirement.name), prereleases=True)
    except metadata.PackageNotFoundError:
        return False


def _pip_install(python: Path, arguments: list[str], extra: str, lock: int, emit: Emit) -> None:
    quiet = ["--no-input", "--disable-pip-version-check", "--progress-bar=off", "--no-compile"]
    last_lines: deque[str] = deque(maxlen=4)
    with subprocess.Popen(
        [sys.executable, "-m", "pip", "--python", str(python), "install", *quiet, *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        # pip would take ROS's packages on PYTHONPATH as installed.
        env={**os.environ, "PYTHONUNBUFFERED": "1", "PYTHONPATH": ""},
        errors="replace",
        # Should we be killed, the next install waits until this pip has ended.
        pass_fds=[lock],
        start_new_session=True,
    ) as pip:

        def end_pip() -> None:
            # pip runs itself again under the other Python, so end the whole group.
            with suppress(ProcessLookupError):
                os.killpg(pip.pid, signal.SIGKILL)

        # In a background thread, Ctrl-C shows only as the exit of the program.
        atexit.register(end_pip)
        try:
            for line in pip.stdout or ():
                last_lines.append(line.strip()[:300])
                if step := _STEP.match(line):
                    emit(Note(f"{extra}: {step[1]}"))
        except BaseException:
            end_pip()
            raise
        finally:
            atexit.unregister(end_pip)
    if pip.returncode:
        raise DownloadError(
            f"Installing the {extra} packages failed.",
            evidence=last_lines,
            next_step="check the network and the free disk, then run the command again",
        )
