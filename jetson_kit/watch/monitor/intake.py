"""A camera's side of the engine: frames that arrive, and cameras that are lost or blind."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

from jetson_kit.errors import InputError
from jetson_kit.events import WarningEvent
from jetson_kit.watch.events import FrameListener, Outage
from jetson_kit.watch.monitor.coordinator import Coordinator, utc_now
from jetson_kit.watch.monitor.sampler import Arrival, CameraSampler
from jetson_kit.watch.monitor.streams import IdleReason, RuleStream
from jetson_kit.watch.sampling.blindness import DESCRIPTIONS, Blindness
from jetson_kit.watch.sampling.frames import Frame

PAUSED = IdleReason("Watching is paused.")
_OFF_HOURS = IdleReason("It is outside the rule's hours.")


class Intake:
    """Its methods take the locks: first the camera's, then the coordinator's."""

    def __init__(self, shared: Coordinator, listeners: Sequence[FrameListener] = ()) -> None:
        self._shared, self._listeners = shared, listeners
        self._on_the_cpu: set[str] = set()
        # Working copies take several times a frame's size, so few cameras have them at once.
        self._converting = threading.Semaphore(2)

    def see(self, camera: CameraSampler, arrival: Arrival) -> None:
        shared = self._shared
        with camera.lock:
            if camera.ended or shared.stopped or not camera.arrive(arrival):
                return
            with self._converting:
                self._sample(camera, arrival)
        shared.store_backlog()

    def lose(self, camera: CameraSampler, error: InputError) -> None:
        with camera.lock, self._shared.lock:
            if camera.ended or self._shared.stopped:
                return
            if camera.outage is None or camera.outage.message != error.message:
                self._begin_outage(camera, "lost", error.message)
                self._shared.reporter.post(
                    WarningEvent(f"{error}\n  Trying again until it answers.")
                )
            for stream in camera.streams:
                self._set_idle(camera, stream, IdleReason(error.message, is_error=True))

    def check_silence(self, camera: CameraSampler) -> None:
        """From another thread: a driver can block for ever, and a stream can carry only junk."""
        now, is_lost = self._shared.clock(), camera.outage and camera.outage.cause == "lost"
        if camera.source.is_live and not is_lost and camera.clock.is_silent(now):
            silence_s = now - camera.clock.arrived_at
            self.lose(camera, InputError(f"{camera.name} gave no picture for {silence_s:.0f} s."))

    def check_decoder(self, camera: CameraSampler) -> None:
        faults = getattr(camera.source.origin, "hardware_faults", ())
        if faults and camera.name not in self._on_the_cpu:
            self._on_the_cpu.add(camera.name)
            text = (
                f"{camera.name} is decoded on the CPU, because NVIDIA's decoder failed: {faults[0]}"
            )
            self._shared.reporter.post(WarningEvent(text))

    def wait_for_answers(self, camera: CameraSampler) -> None:
        """An answer may ask for another check, so a file that read ahead would differ by run."""
        shared = self._shared
        with shared.lock:
            shared.lock.wait_for(lambda: shared.stopped or not shared.has_work(camera))

    def end_file(self, camera: CameraSampler, damage: InputError | None) -> None:
        shared = self._shared
        with camera.lock, shared.lock:
            for stream in camera.streams:
                shared.offer(stream, stream.restart())
        self.wait_for_answers(camera)
        with shared.lock:
            for stream in camera.streams if damage else ():
                shared.post_unknown(stream, damage.message if damage else "")
            self.end_outage(camera)
            camera.ended = True
            shared.cameras_changed()
            shared.reporter.posted.set()

    def end_outage(self, camera: CameraSampler) -> None:
        """The caller holds the coordinator's lock."""
        if camera.outage:
            self._shared.reporter.post(replace(camera.outage, ended=utc_now()))
        camera.outage = None

    def _sample(self, camera: CameraSampler, arrival: Arrival) -> None:
        shared, was_stretched = self._shared, camera.is_stretched
        sampled = camera.sample(arrival)
        if camera.is_stretched and not was_stretched:
            shared.note(f"{camera.name} has over 8 bits a value, so its contrast is stretched.")
        for listener in () if sampled.is_repeat else self._listeners:
            listener(camera.name, sampled.frame)
        with shared.lock:
            self._set_blindness(camera, sampled.blindness)
            for stream in camera.streams:
                self._set_idle(camera, stream, self._idle(camera, stream, sampled.frame))
            active = [stream for stream in camera.streams if not stream.idle]
        selections = camera.select(sampled, arrival.read_at, active)
        with shared.lock:
            for stream, selection in selections:
                shared.offer(stream, selection)

    def _idle(self, camera: CameraSampler, stream: RuleStream, frame: Frame) -> IdleReason | None:
        if self._shared.paused:
            return PAUSED
        if not stream.is_in_hours(frame):
            return _OFF_HOURS
        return IdleReason(camera.outage.message) if camera.outage and stream.rule.alert else None

    def _set_idle(self, camera: CameraSampler, stream: RuleStream, idle: IdleReason | None) -> None:
        shared, before = self._shared, stream.idle
        stream.idle = idle
        if idle is None or idle == before:
            return
        if before is None and camera.newest:
            unchanged_s = stream.unchanged_s
            shared.offer(stream, stream.restart())
            stream.mark_break(camera.newest.stamp(), camera.newest.read_at, unchanged_s)
        if idle == _OFF_HOURS:
            hours = ", ".join(stream.rule.hours or ())
            shared.note(f"{stream.rule.name} on {camera.name} waits for its hours: {hours}.")
        if idle != _OFF_HOURS or stream.latest:
            shared.post_unknown(stream, idle.text, is_error=idle.is_error)

    def _set_blindness(self, camera: CameraSampler, blindness: Blindness | None) -> None:
        if blindness == (camera.outage and camera.outage.cause):
            return
        if blindness is None:
            self.end_outage(camera)
            self._shared.note(f"{camera.name} is back.")
            return
        message = f"{camera.name} {DESCRIPTIONS[blindness]}."
        self._begin_outage(camera, blindness, message)
        self._shared.reporter.post(
            WarningEvent(f"{message} Its alerts are unknown until that ends.")
        )

    def _begin_outage(
        self, camera: CameraSampler, cause: Blindness | Literal["lost"], message: str
    ) -> None:
        if camera.outage and camera.outage.cause == cause:
            camera.outage = replace(camera.outage, message=message)
            return
        self.end_outage(camera)
        camera.outage = Outage(camera.name, cause, message, utc_now())
        self._shared.reporter.post(camera.outage)
