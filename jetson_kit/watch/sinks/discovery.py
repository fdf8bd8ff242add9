"""MQTT topics, and the discovery messages from which Home Assistant makes its entities. Pure."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from jetson_kit.watch.names import slug
from jetson_kit.watch.sinks.base import Document

# Home Assistant reads the payload None as unknown, and refuses a state over 255 characters.
_ALERT_STATE = "{{ {'yes': 'ON', 'no': 'OFF'}.get(value_json.alert, 'None') }}"
_CAPTION_STATE = "{{ value_json.get('answer', 'None')[:255] }}"
_SCORE_STATE = "{{ value_json.get('score') }}"
_SWITCH_STATE = "{{ 'ON' if value_json.on else 'OFF' }}"
_HEALTH_STATE = "{{ {true: 'OFF', false: 'ON'}.get(value_json.ok, 'None') }}"


@dataclass(frozen=True)
class Entity:
    """One rule on one camera."""

    source: str
    rule: str
    is_alert: bool


@dataclass(frozen=True)
class Overview:
    """What a watch consists of now."""

    entities: tuple[Entity, ...] = ()
    health: Mapping[str | None, Document] = field(default_factory=dict)
    """For each camera, and under None for the server. Each has `ok`: true, false or None."""
    switched_on: Mapping[str, bool] = field(default_factory=dict)
    """For each rule that can be switched."""


@dataclass(frozen=True)
class Controls:
    """What a sink may see of the watch, and do to it. Any thread may call these."""

    overview: Callable[[], Overview] = Overview
    switch_rule: Callable[[str, bool], None] | None = None


@dataclass(frozen=True)
class Topics:
    """Subscribers to `base` expect only checks there, so other messages have other roots."""

    watcher: str
    prefix: str = "homeassistant"

    @property
    def base(self) -> str:
        return f"jetson-cosmos/{slug(self.watcher)}"

    @property
    def status(self) -> str:
        return f"{self.base}/status"

    @property
    def alerts(self) -> str:
        return f"{self.base}/alerts"

    @property
    def presence(self) -> str:
        return f"jetson-cosmos-presence/{slug(self.watcher)}"

    @property
    def home_assistant_status(self) -> str:
        return f"{self.prefix}/status"

    @property
    def retained_filters(self) -> tuple[str, str]:
        """These match every retained message of this watcher but its status."""
        return f"{self.base}/+/+", f"{self.prefix}/+/{slug(self.base)}/+/+"

    def state(self, source: str, rule: str) -> str:
        return f"{self.base}/{slug(source)}/{slug(rule)}"

    def event(self, source: str, rule: str) -> str:
        return f"{self.entity('event', f'{source}/{rule}')}/state"

    def picture(self, source: str, rule: str) -> str:
        return f"{self.entity('image', f'{source}/{rule}')}/state"

    def switch(self, rule: str) -> str:
        return f"{self.entity('switch', rule)}/state"

    def command(self, rule: str) -> str:
        return f"{self.entity('switch', rule)}/set"

    @property
    def commands(self) -> str:
        return f"{self.prefix}/switch/{slug(self.base)}/+/set"

    def health(self, source: str | None) -> str:
        return f"{self.health_entity(source)}/state"

    def health_entity(self, source: str | None) -> str:
        # A rule's name here always holds a slash, and these never do.
        return self.entity("binary_sensor", f"camera-{slug(source)}" if source else "server")

    def entity(self, component: str, name: str) -> str:
        return f"{self.prefix}/{component}/{slug(self.base)}/{slug(name)}"


def announcements(topics: Topics, overview: Overview, events: Sequence[str]) -> dict[str, Document]:
    """The retained discovery message of each entity, by its topic."""
    common = {
        "availability_topic": topics.status,
        "device": {"identifiers": [topics.base], "name": topics.watcher},
        "origin": {"name": "jetson-cosmos"},
    }
    described = [
        *(each for entity in overview.entities for each in _of_rule(topics, entity, events)),
        *(_of_health(topics, source) for source in overview.health),
        *(_of_switch(topics, rule) for rule in overview.switched_on),
    ]
    return {f"{root}/config": fields | common for root, fields in described}


def _of_rule(
    topics: Topics, entity: Entity, events: Sequence[str]
) -> Iterator[tuple[str, Document]]:
    source, rule = entity.source, entity.rule
    state, name, path = topics.state(source, rule), f"{source} {rule}", f"{source}/{rule}"
    main = {"name": name, "unique_id": state, "state_topic": state, "json_attributes_topic": state}
    if not entity.is_alert:
        yield topics.entity("sensor", path), main | {"value_template": _CAPTION_STATE}
        return
    alert = {"value_template": _ALERT_STATE, "device_class": "problem"}
    yield topics.entity("binary_sensor", path), main | alert
    score = {
        "name": f"{name} score",
        "unique_id": f"{state}/score",
        "state_topic": state,
        "value_template": _SCORE_STATE,
        "state_class": "measurement",
        "suggested_display_precision": 2,
    }
    yield f"{topics.entity('sensor', path)}_score", score
    event = {
        "name": f"{name} event",
        "unique_id": f"{state}/event",
        "state_topic": topics.event(source, rule),
        "event_types": list(events),
    }
    yield topics.entity("event", path), event
    picture = {
        "name": f"{name} picture",
        "unique_id": f"{state}/picture",
        "image_topic": topics.picture(source, rule),
        "content_type": "image/jpeg",
    }
    yield topics.entity("image", path), picture


def _of_switch(topics: Topics, rule: str) -> tuple[str, Document]:
    return topics.entity("switch", rule), {
        "name": rule,
        "unique_id": topics.switch(rule).removeprefix(f"{topics.prefix}/"),
        "state_topic": topics.switch(rule),
        "command_topic": topics.command(rule),
        "value_template": _SWITCH_STATE,
        "qos": 1,
        "icon": "mdi:shield-home",
    }


def _of_health(topics: Topics, source: str | None) -> tuple[str, Document]:
    return topics.health_entity(source), {
        "name": f"{source} camera" if source else "model server",
        "unique_id": topics.health(source).removeprefix(f"{topics.prefix}/"),
        "state_topic": topics.health(source),
        "json_attributes_topic": topics.health(source),
        "value_template": _HEALTH_STATE,
        "device_class": "problem",
        "entity_category": "diagnostic",
    }
