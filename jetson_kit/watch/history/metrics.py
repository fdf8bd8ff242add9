"""The figures that `status` shows of a watch, for Prometheus."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, start_http_server
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from jetson_kit.errors import HostError
from jetson_kit.host.home import Home
from jetson_kit.watch.history.problems import disk_problems, is_resting, watch_problems
from jetson_kit.watch.history.running import Figures
from jetson_kit.watch.settings.outputs import MetricsSettings

_PREFIX = "jetson_cosmos_watch_"
_RULE = ("camera", "rule")
# Each has its labels after `watcher`, and its help.
_METRICS = {
    "server_up": ((), "0 while the model server does not answer."),
    "checks_per_second": ((), "The checks a second that the board manages."),
    "needed_checks_per_second": ((), "The checks a second that the rules need."),
    "overloaded": ((), "1 while the board cannot keep up."),
    "disk_ok": ((), "0 while the disk is full or cannot be written."),
    "camera_resting": (("camera",), "1 while it is dark or covered, and no rule needs it."),
    "camera_up": (("camera",), "1 while the camera gives a usable picture."),
    "frame_age_seconds": (("camera",), "The time since the camera's last frame."),
    "alerting": (_RULE, "1 for yes and 0 for no. Absent while the state is unknown."),
    "unknown": (_RULE, "1 while the rule has no current answer."),
    "switched_on": (_RULE, "0 while somebody has switched the rule off."),
    "score": (_RULE, "The current score. Absent while there is none."),
    "lag_seconds": (_RULE, "From reading the last checked frame to having its answer."),
    "backlog": (_RULE, "Frames that wait for a check."),
    "checks_total": (_RULE, "Checks since the start."),
    "alerts_total": (_RULE, "Alerts raised since the start."),
    "output_up": (("output",), "0 while deliveries to this output fail."),
    "output_waiting": (("output",), "Events that wait for delivery."),
    "output_dropped_total": (("output",), "Events given up since the start."),
}


@contextmanager
def serving_metrics(settings: MetricsSettings, figures: Callable[[], Figures]) -> Iterator[None]:
    registry = CollectorRegistry()
    registry.register(_WatchCollector(figures))
    try:
        server, _ = start_http_server(settings.port, settings.host, registry)
    except (OSError, UnicodeError) as error:
        raise HostError(
            f"Cannot serve metrics on {settings.host}:{settings.port}.",
            evidence=[getattr(error, "strerror", None) or str(error)],
            next_step="choose another --metrics-port, or correct the [metrics] table",
        ) from error
    try:
        yield
    finally:
        server.shutdown()
        server.server_close()


class _WatchCollector(Collector):
    def __init__(self, figures: Callable[[], Figures]) -> None:
        self._figures = figures

    def collect(self) -> Iterator[Metric]:
        figures = self._figures()
        families = {
            name: (CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily)(
                _PREFIX + name, text, labels=["watcher", *labels]
            )
            for name, (labels, text) in _METRICS.items()
        }
        for name, labels, value in _samples(figures):
            if value is not None:
                words = [w.encode(errors="replace").decode() for w in (figures["name"], *labels)]
                families[name].add_metric(words, float(value))
        yield from families.values()


def _samples(figures: Figures) -> Iterator[tuple[str, list[str], float | None]]:
    yield "server_up", [], figures["server_error"] is None
    yield "checks_per_second", [], figures["checks_per_s"]
    yield "needed_checks_per_second", [], figures["needed_per_s"]
    yield "overloaded", [], figures["overloaded"]
    disk = [*watch_problems(figures), *disk_problems(Home.current().state)]
    yield "disk_ok", [], all(problem.kind != "disk" for problem in disk)
    for camera in figures["cameras"]:
        yield "camera_resting", [camera["name"]], is_resting(camera)
        yield "camera_up", [camera["name"]], camera["status"] == "ok"
        yield "frame_age_seconds", [camera["name"]], camera["frame_age_s"]
        for rule in camera["rules"]:
            labels = [camera["name"], rule["rule"]]
            yield "alerting", labels, {"yes": 1, "no": 0}.get(rule["alert"])
            yield "unknown", labels, rule["answer"] == "unknown"
            yield "switched_on", labels, rule["idle"] != "off"
            yield "score", labels, rule["score"]
            yield "lag_seconds", labels, rule["lag_s"]
            yield "backlog", labels, rule["backlog"]
            yield "checks_total", labels, rule["checks"]
            yield "alerts_total", labels, rule["alerts"]
    for output in figures["outputs"]:
        yield "output_up", [output["name"]], output["error"] is None
        yield "output_waiting", [output["name"]], output["waiting"]
        yield "output_dropped_total", [output["name"]], output["dropped"]
