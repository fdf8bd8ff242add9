"""The server's state, for clients of the gateway, for other commands and for systemd.

Nothing else opens or pauses the gateway, so the three cannot disagree.
"""

import os
import threading
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import datetime, timezone
from typing import Any

from jetson_kit.diagnose.diagnosis import Diagnosis
from jetson_kit.errors import KitError, NotEnoughMemoryError
from jetson_kit.gateway.server import Gateway, Upstream
from jetson_kit.host.control import Message
from jetson_kit.host.daemon import Daemon
from jetson_kit.host.home import Home
from jetson_kit.host.plan_summary import PlanSummary
from jetson_kit.host.server_record import ServerRecord, save_server
from jetson_kit.host.systemd_notify import notify
from jetson_kit.planning.failures import Failure
from jetson_kit.planning.plan import Choices, Plan
from jetson_kit.planning.workarounds import Workaround
from jetson_kit.prepare.plan_document import plan_document

_ATTEMPTS_KEPT = 40


class ServerState:
    def __init__(self, home: Home, url: str) -> None:
        self._home = home
        self.record = ServerRecord("starting", url, pid=os.getpid())
        self.gateway: Gateway | None = None
        self.wanted: Choices | None = None
        """What `switch` has asked for, until that has ended."""
        self._lock = threading.RLock()
        self._saved = False

    def open(self, upstream: Upstream, plan: PlanSummary, choices: Choices | None = None) -> None:
        """An engine is ready for requests. Without `choices`, they are as before."""
        chosen = asdict(choices) if choices else self.record.choices
        with self._lock:
            if self.gateway:
                self.gateway.open(upstream)
            self._update(state="ready", detail="", plan=plan, attempts=[], choices=chosen)

    def pause(self, failure: Diagnosis | None) -> None:
        """The engine has failed, or else must make way for another."""
        if failure:
            self._update(state="recovering", detail=failure.summary, last_failure=_dated(failure))
        else:
            self._update(state="recovering", detail="stopping the engine")

    def end(self, error: KitError | None) -> None:
        """`serve` ends, and its gateway has closed."""
        if error is None:
            self._update(state="stopped", detail="")
            return
        # A refusal has no engine's diagnosis behind it.
        refusal = Diagnosis("refused", error.message, error.next_step or "", error.evidence)
        last_failure = self.record.last_failure or _dated(refusal)
        self._update(state="failed", detail=error.message, last_failure=last_failure)

    def report(self, detail: str) -> None:
        """What goes on while no engine is ready."""
        self._update(detail=detail)

    def count_restart(self) -> None:
        if self.gateway:
            self.gateway.count_restart()
        self._update(restarts=self.record.restarts + 1)

    def keep_saved(self) -> None:
        """A full disk must not end a server that works. The file follows when there is room."""
        with self._lock, suppress(OSError):
            if not (self._saved and Daemon(self._home, "server").record_file.exists()):
                save_server(self._home, self.record)
                self._saved = True

    def answer(self, request: Message) -> Message:
        """For the control socket. Only a ready server takes a change of model, one at a time."""
        if "switch" not in request:
            return asdict(self.record)
        choices = choices_from(request["switch"])
        with self._lock:
            if self.wanted or self.record.state != "ready":
                return {"accepted": False}
            self._update(last_switch={"model": choices.model, "outcome": "running", "error": None})
            self.wanted = choices
        return {"accepted": True}

    def end_switch(self, error: KitError | None) -> None:
        ending = {"outcome": "failed" if error else "done", "error": error and _as_json(error)}
        with self._lock:
            self._update(last_switch={**(self.record.last_switch or {}), **ending})
            self.wanted = None

    def on_phase(self, plan: Plan, phase: str) -> None:
        self._update(
            detail=phase, model=plan.job.checkpoint.name, plan=plan_document(self._home, plan)
        )

    def on_failed_start(self, failure: Failure) -> None:
        plan, tried = failure.plan, Workaround.of(failure.plan.job)
        attempt = {
            "engine": tried.engine,
            "image": tried.image,
            "switches": list(tried.switches),
            "sizes": asdict(plan.sizes),
            "gpu_memory_utilization": plan.utilization,
            "diagnosis": failure.diagnosis.as_json(),
        }
        attempts = [*self.record.attempts, attempt][-_ATTEMPTS_KEPT:]
        self._update(last_failure=_dated(failure.diagnosis), attempts=attempts)

    def _update(self, **changed: Any) -> None:
        with self._lock:
            record = self.record = replace(self.record, **changed)
            if self.gateway and record.state in ("starting", "recovering"):
                self.gateway.pause(record.state, record.detail)
            notify(f"{record.state} {record.detail}", ready=record.state == "ready")
            self._saved = False
            self.keep_saved()


def choices_from(fields: dict[str, Any]) -> Choices:
    return Choices(**{**fields, "engine_flags": tuple(fields["engine_flags"])})


def _dated(diagnosis: Diagnosis) -> dict[str, Any]:
    return {**diagnosis.as_json(), "time": datetime.now(timezone.utc).isoformat(timespec="seconds")}


def _as_json(error: KitError) -> dict[str, Any]:
    return {
        "message": error.message,
        "evidence": list(error.evidence),
        "next_step": error.next_step,
        "alternatives": list(error.alternatives),
        "memory": isinstance(error, NotEnoughMemoryError),
    }
