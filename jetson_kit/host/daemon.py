"""The kit's long-running processes, one of each for a home: server, WebUI and tune."""

import os
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from jetson_kit.errors import BusyError, HostError
from jetson_kit.host import locks
from jetson_kit.host.children import python_module
from jetson_kit.host.home import Home
from jetson_kit.host.signals import HungUp

_DETACHED_MARK = "_JETSON_COSMOS_DETACHED"
_POLL_S = 0.05


def is_detached() -> bool:
    """Whether this process is the background half of a `--detach`."""
    return _DETACHED_MARK in os.environ


@dataclass(frozen=True)
class Daemon:
    home: Home
    name: Literal["server", "webui", "tune", "batch"]

    @property
    def record_file(self) -> Path:
        return self.home.state / f"{self.name}.json"

    @property
    def log_file(self) -> Path:
        return self.home.state / f"{self.name}.log"

    @property
    def _lock_file(self) -> Path:
        return self.home.state / f"{self.name}.lock"

    def pid(self) -> int | None:
        return locks.holder(self._lock_file)

    def claim(self) -> AbstractContextManager[int]:
        """Be this daemon for as long as the block runs."""
        return locks.hold(self._lock_file, self._busy())

    def stop(self, timeout_s: float = 60) -> bool:
        """End the process and wait for it. Returns whether one was running."""
        pid = self.pid()
        if pid is None:
            return False
        for ending, wait_s in ((signal.SIGTERM, timeout_s), (signal.SIGKILL, 10)):
            try:
                os.kill(pid, ending)
            except ProcessLookupError:
                break
            except PermissionError as error:
                raise HostError(
                    f"The {self.name} (pid {pid}) belongs to another user.",
                    next_step="run jetson-cosmos stop as that user",
                ) from error
            deadline = time.monotonic() + wait_s
            while self.pid() == pid and time.monotonic() < deadline:
                time.sleep(_POLL_S)
            if self.pid() != pid:
                break
        return True

    def detach(
        self, args: Sequence[str], is_ready: Callable[[int], bool], relay: Callable[[str], None]
    ) -> int:
        """Run `jetson-cosmos ARGS` in the background, relaying its output until `is_ready(pid)`.

        Returns 0 then, or its exit code if it ended first. Ctrl-C before that stops it.
        """
        if self.pid() is not None:
            raise self._busy()
        self.home.state.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):
            self.log_file.replace(self.log_file.with_suffix(".log.1"))
        with self.log_file.open("ab") as output, self.log_file.open(errors="replace") as log:
            child = subprocess.Popen(
                [*python_module("jetson_kit"), *args],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                env={**os.environ, _DETACHED_MARK: "1", "PYTHONUNBUFFERED": "1"},
                start_new_session=True,
            )
            try:
                while True:
                    code = child.poll()
                    ready = code is None and is_ready(child.pid)
                    relay(log.read())
                    if ready:
                        return 0
                    if code is not None:
                        return code if code > 0 else 1
                    time.sleep(_POLL_S)
            except HungUp:
                # A start takes minutes, and a dropped SSH connection must not undo it.
                raise
            except KeyboardInterrupt:
                child.terminate()
                child.wait()
                raise

    def _busy(self) -> BusyError:
        return BusyError(
            f"The {self.name} process is already running.",
            next_step="jetson-cosmos status, or jetson-cosmos stop",
        )
