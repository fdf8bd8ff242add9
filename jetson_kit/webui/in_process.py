"""The launcher as a child process, under the Python that has the WebUI."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.errors import BusyError
from jetson_kit.host import locks
from jetson_kit.host.home import Home
from jetson_kit.host.keys import KEY_VARIABLE
from jetson_kit.webui.launcher import KIT_FOLDER
from jetson_kit.webui.launcher.settings import ALLOCATOR_ENV, Settings

_GRACE_S = 5
# The kit's folder alone is made importable: beside it may lie libraries of other versions.
_RUN_LAUNCHER = """
import sys; sys.path[:] = filter(None, sys.path); import runpy, types
kit = sys.modules["jetson_kit"] = types.ModuleType("jetson_kit")
kit.__path__ = sys.argv[1:]
runpy.run_module("jetson_kit.webui.launcher", run_name="__main__")
"""


@dataclass(frozen=True)
class Launched:
    output: Iterable[str]
    child: "subprocess.Popen[bytes] | None" = None
    """None for a container."""


@contextmanager
def launched(home: Home, python: Path, settings: Settings) -> Iterator[Launched]:
    """Give the launcher's output, line by line. It ends with the block, or with this process."""
    end_orphan(home)
    busy = BusyError("An earlier WebUI is still ending.", next_step="jetson-cosmos stop")
    # ROS and JetPack put packages on PYTHONPATH that would hide the environment's own.
    isolation = [] if python == Path(sys.executable) else ["-E"]
    with (
        locks.hold(_lock_file(home), busy) as lock,
        subprocess.Popen(
            [python, *isolation, "-c", _RUN_LAUNCHER, KIT_FOLDER],
            env={name: value for name, value in os.environ.items() if name != KEY_VARIABLE}
            | ALLOCATOR_ENV,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            bufsize=0,
            pass_fds=[lock],
            start_new_session=True,
        ) as child,
    ):
        assert child.stdin and child.stdout
        try:
            locks.name_holder(lock, child.pid)
            unsent = memoryview(settings.to_line())
            with suppress(BrokenPipeError):
                while unsent:
                    unsent = unsent[child.stdin.write(unsent) :]
            yield Launched((line.decode(errors="replace") for line in child.stdout), child)
        finally:
            child.stdin.close()
            try:
                with suppress(subprocess.TimeoutExpired):
                    child.wait(_GRACE_S)
            finally:
                child.kill()


def end_orphan(home: Home) -> bool:
    """End a launcher whose kit was killed, if it has not yet noticed that itself."""
    return locks.kill_holder(_lock_file(home))


def _lock_file(home: Home) -> Path:
    return home.state / "webui-launcher.lock"
