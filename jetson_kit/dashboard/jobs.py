"""Long work that the page starts and follows. It goes on when the page is closed."""

import gc
import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

from jetson_kit.dashboard.refusals import error_document
from jetson_kit.errors import BusyError, KitError

Kind = Literal["search", "lesson"]


class StoppedError(Exception):
    """Raised within a job's work, to end it."""


@dataclass
class Job:
    """Its work replaces `progress` and `result` whole, so any thread may read them."""

    kind: Kind
    about: dict[str, Any]
    id: str = field(default_factory=lambda: secrets.token_hex(8))
    stop: threading.Event = field(default_factory=threading.Event)
    progress: dict[str, Any] | None = None
    result: dict[str, Any] | None = None
    failure: dict[str, Any] | None = None
    is_done: bool = False

    @property
    def state(self) -> str:
        if self.is_done:
            return "done"
        return "stopped" if self.stop.is_set() else "failed" if self.failure else "running"

    def document(self) -> dict[str, Any]:
        keys = ("state", "id", "about", "progress", "result", "failure")
        return {key: getattr(self, key) for key in keys}


class Jobs:
    """One at a time, since the memory plan has room for one. The last of each kind is kept."""

    def __init__(self) -> None:
        self._last: dict[Kind, Job] = {}
        self._starting, self._working = threading.Lock(), threading.Lock()

    def last(self, kind: Kind) -> Job | None:
        return self._last.get(kind)

    def start(self, job: Job, work: Callable[[], None]) -> None:
        """A new search takes the place of the one that is running."""
        with self._starting:
            for other in [each for each in self._last.values() if each.state == "running"]:
                if other.kind == "lesson":
                    raise BusyError(
                        f"The board is still learning the rule {other.about['rule']}.",
                        next_step="wait, or stop that under Teach",
                    )
                if job.kind == "lesson":
                    raise BusyError(
                        "The board is still searching.", next_step="wait, or stop that under Search"
                    )
                other.stop.set()
            self._last[job.kind] = job
        # Not one of the watch's threads: a search that fails must not end the alerts.
        threading.Thread(target=self._run, args=[job, work], daemon=True).start()

    def stop(self, job_id: str) -> None:
        for job in list(self._last.values()):
            if job.id == job_id:
                job.stop.set()

    def _run(self, job: Job, work: Callable[[], None]) -> None:
        with self._working:
            try:
                if not job.stop.is_set():
                    work()
                job.is_done = not job.stop.is_set()
            except StoppedError:
                pass
            except KitError as error:
                job.failure = error_document(error)
            except Exception as error:
                job.failure = {"error": f"It ended unexpectedly: {type(error).__name__}."}
                raise
            finally:
                # A finished search's frames lie in cycles, and the next job needs their room.
                gc.collect()
