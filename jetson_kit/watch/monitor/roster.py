"""Which rules run on which cameras: at the start, after an edit, and at the end."""

from collections.abc import Mapping, Sequence
from datetime import datetime

from jetson_kit.media.cameras import Camera
from jetson_kit.watch.events import Gap, OpenAlert, RulesApplied
from jetson_kit.watch.monitor.coordinator import Coordinator, utc_now
from jetson_kit.watch.monitor.intake import Intake
from jetson_kit.watch.monitor.results import ResultRecorder
from jetson_kit.watch.monitor.sampler import CameraSampler
from jetson_kit.watch.monitor.streams import RuleStream
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.settings.sources import WatchedSource

_MOST_UNCOMPRESSED = 2
_STOPPED = "The watch stopped before it had caught up."


class Roster:
    """Callers hold the coordinator's lock."""

    def __init__(self, shared: Coordinator, intake: Intake, results: ResultRecorder) -> None:
        self._shared, self._intake, self._results = shared, intake, results

    def apply(self, settings: WatchSettings, sources: Sequence[WatchedSource]) -> None:
        """A camera keeps its connection, and a rule its alert, unless it became another one."""
        shared, before = self._shared, list(self._shared.streams())
        cameras = {source.name: self._camera(source) for source in sources}
        for camera in cameras.values():
            rules = [rule for rule in settings.rule if rule.covers(camera.source.settings)]
            camera.streams = [self._stream(camera, rule) for rule in rules]
        decoded = [each for each in cameras.values() if isinstance(each.source.origin, Camera)]
        for camera in decoded:
            camera.compresses = len(decoded) > _MOST_UNCOMPRESSED
        kept = {stream for camera in cameras.values() for stream in camera.streams}
        for stream in before:
            if stream not in kept:
                self._results.retire(stream)
        for name, camera in shared.cameras.items():
            if cameras.get(name) is not camera:
                self._intake.end_outage(camera)
                camera.ended = True
        shared.cameras, shared.backlog_bytes = cameras, settings.backlog
        shared.cameras_changed()
        pairs = tuple((stream.source.name, stream.rule) for stream in shared.streams())
        shared.reporter.post(RulesApplied(settings, pairs))

    def restore(
        self,
        alerts: Sequence[OpenAlert],
        abandoned: Mapping[str, Sequence[datetime]],
        *,
        clear_others: bool = False,
    ) -> None:
        """Take over from the last run. A file starts afresh, so that each run is the same.

        `clear_others` ends the alerts of rules that a camera no longer has. A quick trial on the
        command line must not do that to a service's alerts.
        """
        cameras = self._shared.cameras
        live = {(s.source.name, s.rule.name): s for s in self._shared.streams() if s.source.is_live}
        for alert in alerts:
            stream, camera = live.get((alert.source, alert.rule)), cameras.get(alert.source)
            raised_s = min((alert.time - utc_now()).total_seconds(), 0)
            if stream and alert.belongs_to(stream.rule):
                stream.timeline.restore(alert.id, raised_s)
            elif clear_others and camera and camera.source.is_live:
                gone = RuleStream(camera.source, Rule(name=alert.rule, alert=alert.question))
                gone.timeline.restore(alert.id, raised_s)
                self._results.retire(gone)
        for (source, rule), stream in live.items():
            if stream.rule.alert and (times := abandoned.get(source)):
                self._shared.gaps.add(
                    Gap(source, rule, min(times), max(times), len(times), _STOPPED)
                )

    def close(self) -> None:
        """Open alerts stay open, for the next start."""
        shared = self._shared
        for stream in shared.streams():
            if stream.source.is_live:
                shared.gaps.drop(stream, stream.timeline.unanswered()[:-1], _STOPPED)
        shared.gaps.report()
        for camera in shared.cameras.values():
            self._intake.end_outage(camera)
        self._results.end_outage()

    def _camera(self, source: WatchedSource) -> CameraSampler:
        camera = self._shared.cameras.get(source.name)
        if camera is None or camera.source.origin != source.origin:
            return CameraSampler(source, self._shared.clock())
        if camera.source != source:
            camera.configure(source)
        return camera

    def _stream(self, camera: CameraSampler, rule: Rule) -> RuleStream:
        for stream in camera.streams:
            if _meaning(stream.rule) == _meaning(rule):
                if (stream.source, stream.rule) != (camera.source, rule):
                    stream.configure(camera.source, rule)
                return stream
        return RuleStream(camera.source, rule)


def _meaning(rule: Rule) -> tuple[object, ...]:
    return rule.name, rule.alert, rule.prompt, rule.when
