"""Alerts and states to an MQTT broker, with entities for Home Assistant."""

import json
import os
import queue
import time
import uuid
from collections import deque
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import MQTTMessage

from jetson_kit.events import Emit, WarningEvent
from jetson_kit.host.home import Home
from jetson_kit.watch.settings.outputs import MqttSettings
from jetson_kit.watch.sinks.addresses import output_address
from jetson_kit.watch.sinks.base import ALERT_EVENTS, Destination, Document, QueuedEvent, Sink
from jetson_kit.watch.sinks.broker import BrokerConnection, board_id
from jetson_kit.watch.sinks.discovery import Controls, Overview, Topics, announcements
from jetson_kit.watch.sinks.failures import Failure, Undelivered

_ECHO_S = 2.0
_OTHER_BOARDS_ANSWER_S = 2.0
_DISCOVERY_S = 2.0
"""How long Home Assistant gets to subscribe for a new entity."""
_MOST_REPLAYED = 100


class Mqtt(Sink):
    """It keeps the broker's retained messages equal to the watch: no more, and no fewer."""

    events = ALERT_EVENTS

    def __init__(
        self,
        settings: MqttSettings,
        watcher: str,
        folder: Path,
        controls: Controls,
        emit: Emit,
    ) -> None:
        address = output_address(settings.url, "broker", ("mqtt", "mqtts"))
        self.name, self.settings = address.origin, settings
        self.destination = Destination(address.origin, address.host, address.login.split(":")[0])
        ca_file = settings.ca_file and folder / os.path.expanduser(settings.ca_file)
        self._broker = BrokerConnection(address, ca_file)
        self._topics = Topics(watcher, settings.discovery_prefix)
        # A fixed id makes the broker end a half-dead connection before it can leave its will.
        own_id = f"{self._topics.base.replace('/', '-')}-{board_id(Home.current())}"
        self._client_id = settings.client_id or own_id
        self._home_assistant = self.takes_pictures = settings.home_assistant
        self._overview, self._switch_rule = controls.overview, controls.switch_rule
        self._emit = emit
        self._synced: Overview | None = None
        self._checks: dict[str, Document] = {}
        """The last that was sent on each state topic."""
        self._newest: dict[str, Document] = {}
        """The same, sent or not. The outputs' thread writes it."""
        self._retained: dict[str, Document | None] = {}
        """What the broker holds of ours. None stands for a picture."""
        self._known_before: set[str] = set()
        self._received: queue.SimpleQueue[MQTTMessage] = queue.SimpleQueue()
        self._other_boards: dict[str, list[str]] = {}
        self._discovered_at = 0.0
        self._unconfirmed: deque[QueuedEvent] | None = None
        """Events sent while Home Assistant was not known to be online."""

    def connect(self) -> bool:
        is_new = not self._broker.is_open
        if is_new:
            self._open()
        self._catch_up()
        return is_new

    def send_event(self, event: QueuedEvent) -> None:
        self.connect()
        # A broker may close on the picture. Nobody has the alert by then, so nobody gets it twice.
        self._send_picture(event)
        alert = json.dumps(event.alert)
        self._broker.publish(self._topics.alerts, alert, if_lost=Failure.UNCONFIRMED)
        self._fire_event(event)
        if self._home_assistant and self._unconfirmed is not None:
            self._unconfirmed.append(event)

    def takes_check(self, check: Document) -> bool:
        if check.get("late") or "rule" not in check:
            return False
        self._newest[self._topics.state(check["source"], check["rule"])] = check
        return True

    def send_check(self, check: Document) -> None:
        self.connect()
        topic = self._topics.state(check["source"], check["rule"])
        if topic in self._retained:
            self._broker.publish(topic, json.dumps(check), retain=True)
            self._checks[topic] = self._retained[topic] = check

    def probe(self) -> str:
        # With the watch's own client id, this would end the connection of a running watch.
        try:
            self._broker.open(f"{self._client_id}-check")
        finally:
            # Before `close`, which would publish `offline`.
            self._broker.close()
        return "it accepted the connection; nothing was published"

    def close(self) -> None:
        with suppress(Undelivered):
            self._broker.publish(self._topics.status, "offline", retain=True)
        self._broker.close()

    def _catch_up(self) -> None:
        self._sync()
        while not self._received.empty():
            self._handle(self._received.get())

    def _open(self) -> None:
        topics = self._topics
        self._broker.open(self._client_id, will=(topics.status, "offline"))
        self._synced, self._retained, self._received = None, {}, queue.SimpleQueue()
        self._unconfirmed = self._unconfirmed or deque(maxlen=_MOST_REPLAYED)
        self._other_boards = {other: [] for other in self._other_boards}
        self._remove_leftovers()
        # What was true when the connection broke must not come back as the present state.
        self._checks = self._newest.copy()
        self._sync()
        # Only now, so that a "no" from an earlier run never shows as online.
        self._broker.publish(topics.status, "online", retain=True)

    def _remove_leftovers(self) -> None:
        """Delete what an earlier run retained for rules and cameras that are gone."""
        topics, greeting = self._topics, uuid.uuid4().hex
        filters = topics.retained_filters
        listened = [*filters, topics.presence, topics.home_assistant_status]
        listened += [topics.commands] if self._home_assistant else []
        self._broker.subscribe(listened, self._received.put)
        self._known_before = set()
        # The greeting comes back after the retained messages, and other boards answer it.
        self._say_present(greeting=greeting)
        self._listen(_ECHO_S, until=greeting.encode())
        self._broker.unsubscribe(filters)
        leftovers = self._known_before - set(self._wanted(self._overview()))
        if leftovers:
            self._listen(_OTHER_BOARDS_ANSWER_S)
        self._delete(leftovers)

    def _listen(self, seconds: float, until: bytes | None = None) -> None:
        deadline = time.monotonic() + seconds
        with suppress(queue.Empty):
            while (left_s := deadline - time.monotonic()) > 0:
                message = self._received.get(timeout=left_s)
                self._handle(message)
                if until and until in message.payload:
                    return

    def _handle(self, message: MQTTMessage) -> None:
        if message.topic == self._topics.presence:
            self._meet(bytes(message.payload))
        elif message.topic == self._topics.home_assistant_status:
            missed = self._unconfirmed or ()
            is_online = message.payload == b"online"
            self._unconfirmed = None if is_online else deque(maxlen=_MOST_REPLAYED)
            for event in missed if is_online else ():
                self._send_picture(event)
                self._fire_event(event)
        elif message.retain:
            # A retained command is an old one, and is not obeyed.
            self._known_before.add(message.topic)
        elif self._switch_rule and message.payload in (b"ON", b"OFF"):
            for rule in self._overview().switched_on:
                if message.topic == self._topics.command(rule):
                    self._switch_rule(rule, message.payload == b"ON")

    def _meet(self, payload: bytes) -> None:
        try:
            fields = json.loads(payload)
            other, its_topics = str(fields["client_id"]), [*map(str, fields["topics"])]
        except (ValueError, KeyError, TypeError):
            return
        if other == self._client_id:
            return
        if other not in self._other_boards:
            self._emit(
                WarningEvent(
                    f"Another board also publishes as {self._topics.watcher} on {self.name}. "
                    "The two share topics, and overwrite each other's states.\n"
                    "  Next: give each board its own --name"
                )
            )
        self._other_boards[other] = its_topics
        if fields.get("greeting"):
            self._say_present()

    def _say_present(self, greeting: str | None = None) -> None:
        ours = list(self._wanted(self._overview()))
        fields = {"client_id": self._client_id, "greeting": greeting, "topics": ours}
        self._broker.publish(self._topics.presence, json.dumps(fields))

    def _sync(self) -> None:
        if (overview := self._overview()) == self._synced:
            return
        wanted = self._wanted(overview)
        self._delete(set(self._retained) - set(wanted))
        for topic, document in wanted.items():
            if document is not None and document != self._retained.get(topic):
                self._broker.publish(topic, json.dumps(document), retain=True)
                if topic.endswith("/config") and topic not in self._known_before:
                    self._discovered_at = time.monotonic()
        # An answer from before a rule was switched off must not come back with the rule.
        off = [e for e in overview.entities if not overview.switched_on.get(e.rule, True)]
        ended = {self._topics.state(each.source, each.rule) for each in off}
        current = wanted.keys() - ended
        self._checks = {topic: check for topic, check in self._checks.items() if topic in current}
        for gone in self._retained.keys() - current:
            self._newest.pop(gone, None)
        self._synced, self._retained = overview, wanted

    def _wanted(self, overview: Overview) -> dict[str, Document | None]:
        topics, wanted = self._topics, dict[str, Document | None]()
        if self._home_assistant:
            events = [*self.events, *(["explained"] if self.settings.follow_up else [])]
            wanted |= announcements(topics, overview, events)
            wanted |= {topics.switch(rule): {"on": on} for rule, on in overview.switched_on.items()}
            wanted |= {topics.health(source): state for source, state in overview.health.items()}
        for each in overview.entities:
            is_on = overview.switched_on.get(each.rule, True)
            unknown = {"alert": "unknown" if is_on else "off"} if each.is_alert else {}
            state = topics.state(each.source, each.rule)
            names = {"watcher": topics.watcher, "source": each.source, "rule": each.rule}
            check = self._checks.get(state)
            is_current = check and is_on != (check.get("alert") == "off")
            wanted[state] = names | (check if check and is_current else unknown)
            if each.is_alert and self._home_assistant:
                wanted[topics.picture(each.source, each.rule)] = None
        return wanted

    def _delete(self, topics: set[str]) -> None:
        # An entity goes before its state, or Home Assistant would try to read the empty state.
        unused = topics.difference(*self._other_boards.values())
        for topic in sorted(unused, key=lambda topic: not topic.endswith("/config")):
            self._broker.publish(topic, "", retain=True)
            self._known_before.discard(topic)

    def _send_picture(self, event: QueuedEvent) -> None:
        """It goes before the event, so that an automation on the event finds it."""
        self._sync()
        topic = self._topics.picture(event.alert["source"], event.alert["rule"])
        if topic not in self._retained:
            return
        time.sleep(max(0, self._discovered_at + _DISCOVERY_S - time.monotonic()))
        if event.alert["event"] == "raised":
            # An alert without a picture must not show that of an earlier one.
            jpeg = event.read_picture() or b""
            if_lost = Failure.REJECTED if jpeg else Failure.UNREACHABLE
            self._broker.publish(topic, jpeg, retain=True, if_lost=if_lost)

    def _fire_event(self, event: QueuedEvent) -> None:
        source, rule = event.alert["source"], event.alert["rule"]
        if self._topics.picture(source, rule) in self._retained:
            fields = json.dumps({"event_type": event.alert["event"], **event.alert})
            topic = self._topics.event(source, rule)
            self._broker.publish(topic, fields, if_lost=Failure.UNCONFIRMED)
