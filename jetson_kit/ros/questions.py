"""Services through which other nodes ask about a camera's newest frame."""

import json
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

# The one standard service that takes a text, and gives a success and a text.
from diagnostic_msgs.srv import AddDiagnostics
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from jetson_kit.client.api import Answer, Client
from jetson_kit.errors import KitError
from jetson_kit.ros import messages
from jetson_kit.watch.checking import checks
from jetson_kit.watch.engine import RuleEngine
from jetson_kit.watch.on_demand import connect, current_frame
from jetson_kit.watch.sampling.frames import Frame
from jetson_kit.watch.settings import Rule
from jetson_kit.watch.settings.regions import WHOLE
from jetson_kit.watch.threads import start_thread

_MOST_AT_ONCE = 4
_LONGEST_QUESTION = 4000

Reply = tuple[bool, str]


@dataclass(eq=False)
class _OpenQuestion:
    text: str
    future: Any
    cancelled: threading.Event = field(default_factory=threading.Event)


class Questions:
    def __init__(self, node: Any, executor: Any, engine: RuleEngine) -> None:
        self._node, self._executor, self._engine = node, executor, engine
        self._group = ReentrantCallbackGroup()
        self._open: set[_OpenQuestion] = set()
        self._lock = threading.Lock()
        node.create_service(AddDiagnostics, "~/cancel", self._cancel)

    def offer(self, prefix: str, camera: Callable[[], str]) -> None:
        boxes = None
        with suppress(ImportError):
            from vision_msgs.msg import Detection2DArray

            boxes = self._node.create_publisher(Detection2DArray, f"{prefix}detections", 10)
        works: dict[str, Work] = {
            "ask": _ask,
            "confirm": _confirm,
            "locate": partial(_locate, boxes),
        }
        for name, work in works.items():
            serve = self._service(camera, work)
            self._node.create_service(
                AddDiagnostics, prefix + name, serve, callback_group=self._group
            )

    def _service(self, camera: Callable[[], str], work: "Work") -> Any:
        async def serve(request: Any, response: Any) -> Any:
            question = _OpenQuestion(
                request.load_namespace.strip(), Future(executor=self._executor)
            )
            if not 0 < len(question.text) <= _LONGEST_QUESTION:
                response.message = (
                    f"Put a question of up to {_LONGEST_QUESTION} characters in load_namespace."
                )
            elif len(self._open) >= _MOST_AT_ONCE:
                response.message = f"{_MOST_AT_ONCE} questions are open already."
            else:
                self._open.add(question)
                start_thread(partial(self._answer, question, camera(), work), "question")
                response.success, response.message = await question.future
            return response

        return serve

    def _answer(self, question: _OpenQuestion, camera: str, work: "Work") -> None:
        reply = False, "The question failed."
        try:
            with connect(self._engine) as client:
                reply = work(client, question, current_frame(self._engine, camera))
        except KitError as error:
            reply = False, error.message
        finally:
            self._finish(question, reply)

    def _cancel(self, request: Any, response: Any) -> Any:
        """The open questions with this text, or all of them if it is empty."""
        with self._lock:
            chosen = [
                each for each in self._open if request.load_namespace.strip() in ("", each.text)
            ]
        for question in chosen:
            question.cancelled.set()
            self._finish(question, (False, "Cancelled."))
        response.success, response.message = bool(chosen), f"Cancelled {len(chosen)}."
        return response

    def _finish(self, question: _OpenQuestion, reply: Reply) -> None:
        with self._lock:
            if question in self._open:
                self._open.remove(question)
                question.future.set_result(reply)
                self._executor.wake()


Work = Callable[[Client, _OpenQuestion, Frame], Reply]


def _ask(client: Client, question: _OpenQuestion, frame: Frame) -> Reply:
    with closing(piece for piece in client.stream(question.text, frame.picture())) as pieces:
        for piece in pieces:
            if isinstance(piece, Answer):
                return True, piece.answer.strip()
            if question.cancelled.is_set():
                break
    return False, "Cancelled."


def _confirm(client: Client, question: _OpenQuestion, frame: Frame) -> Reply:
    """It succeeds only on yes, so a failure can never pass for a confirmation."""
    rule = Rule(name="confirm", alert=question.text)
    verdict = checks.judge(client, rule, checks.prepare([frame], WHOLE)).verdict
    return verdict == "yes", verdict


def _locate(publisher: Any, client: Client, question: _OpenQuestion, frame: Frame) -> Reply:
    boxes = client.locate(question.text, frame.picture()).boxes
    if publisher and frame.header and not question.cancelled.is_set():
        publisher.publish(messages.detections(boxes, frame.header))
    return True, json.dumps([asdict(box) for box in boxes])
