"""The node: topics into the rule engine, and its parameters."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult
from rclpy.parameter import Parameter

from jetson_kit.errors import InputError, KitError, UsageError
from jetson_kit.events import Emit, Note, WarningEvent, ignore
from jetson_kit.media.cameras.ros import SCHEME, SPIN_S, ros_node, topic_of
from jetson_kit.media.cameras.ros_topic import ImageTopic
from jetson_kit.ros.parameters import PREFIX, RuleParameters, as_parameters
from jetson_kit.ros.publishing import Publishers, prefix_of
from jetson_kit.ros.questions import Questions
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.events import CheckResult, Listener, WatchEvent
from jetson_kit.watch.run import watching
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.reload import SettingsFile
from jetson_kit.watch.settings.sources import without_browsers
from jetson_kit.watch.threads import start_thread

NODE_NAME = "jetson_cosmos"
_DEFAULTS = {"rate": 5.0, "paused": False}
_STOP_S = 0.3
_SAVE_S = 10.0
"""For the frames that wait to reach the journal."""


def run_node(
    base: Callable[[str | None], WatchSettings],
    config: Path | None,
    ros_arguments: Sequence[str],
    show: Callable[[dict[str, Any]], None],
    listeners: Sequence[Listener],
    emit: Emit,
) -> None:
    """Until Ctrl-C. `base` gives the settings, and takes the name to use if they have none."""
    options = {"allow_undeclared_parameters": True}
    options["automatically_declare_parameters_from_overrides"] = True
    with ros_node(NODE_NAME, ros_arguments, **options) as (node, executor):
        # Nodes in different namespaces must not share a history or MQTT topics.
        name = node.get_fully_qualified_name().strip("/")
        rules = RuleParameters(partial(base, None if name == NODE_NAME else name))
        file = SettingsFile(config, rules.load) if config else None
        given = {k: _plain(each.value) for k, each in node.get_parameters_by_prefix("").items()}
        rules.change({k: v for k, v in given.items() if k.startswith(PREFIX)}, lambda _: None)
        publishers = Publishers(node, _rate(given.get("rate", _DEFAULTS["rate"])))

        def show_checks(event: WatchEvent) -> None:
            if isinstance(event, CheckResult):
                show({"watcher": engine.name, **event.document()})

        listeners = [publishers.on_event, show_checks, *listeners]
        with watching(
            rules.load(),
            listeners,
            emit,
            file=file,
            pushed=(SCHEME,),
            unattended=True,
            command="ros",
        ) as engine:
            engine.pause(given.get("paused") is True)
            wiring = _Wiring(
                node, engine, rules, publishers, Questions(node, executor, engine), emit
            )
            ended = Future[None]()
            running = start_thread(partial(_run, engine, ended), "engine")
            publishing = start_thread(partial(publishers.run, engine), "publishing")
            try:
                while node.context.ok() and not ended.done():
                    wiring.step()
                    executor.spin_once(timeout_sec=SPIN_S)
            finally:
                publishers.stop()
                engine.stop()
                publishing.join(_STOP_S)
                running.join(_SAVE_S)
            if ended.done():
                ended.result()


def _run(engine: RuleEngine, ended: "Future[None]") -> None:
    """The error of any other thread ends the engine, and so comes out here."""
    try:
        engine.run(until_files_end=False, release_s=_STOP_S / 2)
        ended.set_result(None)
    except Exception as error:
        ended.set_exception(error)


def _rate(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0.1 <= value <= 50:
        raise UsageError("The parameter rate is from 0.1 to 50.", next_step="leave it at 5")
    return float(value)


class _Wiring:
    """Everything here runs in the executor's thread."""

    def __init__(
        self,
        node: Any,
        engine: RuleEngine,
        rules: RuleParameters,
        publishers: Publishers,
        questions: Questions,
        emit: Emit,
    ) -> None:
        self._node, self._engine, self._rules, self._emit = node, engine, rules, emit
        self._publishers, self._questions = publishers, questions
        self._settings: WatchSettings | None = None
        self._names: list[str] = []
        self._offered = 0
        self._topics: dict[tuple[str, str], ImageTopic] = {}
        self._faults: dict[str, str] = {}
        self._is_mirroring = False
        # rclpy has fixed the type of each parameter that was given at the start.
        given = {k: each.value for k, each in node.get_parameters_by_prefix("").items()}
        ours = {k: v for k, v in given.items() if k in _DEFAULTS or k.startswith(PREFIX)}
        for name in ours:
            node.undeclare_parameter(name)
        self._mirror(_DEFAULTS | ours)
        node.add_on_set_parameters_callback(self._on_parameters)

    def step(self) -> None:
        if self._engine.settings is not self._settings:
            self._follow(self._engine.settings)
        for (name, _), topic in self._topics.items():
            try:
                if taken := topic.take():
                    frame, header = taken
                    self._engine.push(name, frame, stamp_s=frame.time, header=header)
                    self._faults.pop(name, None)
            except InputError as error:
                # Its rules turn unknown by themselves, since no frame reaches them.
                if self._faults.get(name) != error.message:
                    self._emit(WarningEvent(str(error)))
                self._faults[name] = error.message

    def _follow(self, settings: WatchSettings) -> None:
        self._settings = settings
        self._names = [camera.name for camera in self._engine.snapshot().cameras]
        running = without_browsers(settings.camera, ignore, (SCHEME,))
        sources = zip(self._names, (camera.source for camera in running), strict=False)
        wanted = [key for key in sources if key[1].startswith(SCHEME)]
        for gone in self._topics.keys() - set(wanted):
            self._topics.pop(gone).close()
        for key in (key for key in wanted if key not in self._topics):
            self._topics[key] = topic = ImageTopic(self._node, topic_of(key[1]))
            self._emit(Note(f"Watching the topic {topic.name}."))
        for index in range(self._offered, len(self._names)):
            self._publishers.add_camera(prefix_of(index))
            self._questions.offer(prefix_of(index), partial(self._camera_at, index))
            self._offered += 1
        self._mirror(as_parameters(settings))

    def _camera_at(self, index: int) -> str:
        return self._names[index] if index < len(self._names) else ""

    def _mirror(self, values: dict[str, Any]) -> None:
        """So that `ros2 param get` shows what runs, also after an edit of the file."""
        self._is_mirroring = True
        try:
            for name, value in values.items():
                if not self._node.has_parameter(name):
                    any_type = ParameterDescriptor(dynamic_typing=True)
                    self._node.declare_parameter(name, "", any_type, ignore_override=True)
                self._node.set_parameters([Parameter(name, value="" if value is None else value)])
        finally:
            self._is_mirroring = False

    def _on_parameters(self, parameters: list[Any]) -> Any:
        values = {} if self._is_mirroring else {each.name: each.value for each in parameters}
        try:
            rate = _rate(values.get("rate", self._publishers.rate_hz))
            if not isinstance(values.get("paused", False), bool):
                raise UsageError("The parameter paused is true or false.")
            if changes := {k: _plain(v) for k, v in values.items() if k.startswith(PREFIX)}:
                self._rules.change(changes, self._engine.apply)
        except KitError as error:
            return SetParametersResult(reason=" ".join([error.message, *error.evidence]))
        self._publishers.rate_hz = rate
        if "paused" in values:
            self._engine.pause(values["paused"])
        return SetParametersResult(successful=True)


def _plain(value: Any) -> Any:
    """rclpy gives a list of numbers as an `array`."""
    return value.tolist() if hasattr(value, "tolist") else value
