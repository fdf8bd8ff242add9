"""Against a real Mosquitto."""

import json
from pathlib import Path

import pytest

from jetson_kit.host.home import Home
from jetson_kit.watch.settings import Rule, WatchSettings
from jetson_kit.watch.sinks import mqtt
from jetson_kit.watch.sinks.broker import board_id
from jetson_kit.watch.sinks.deliveries import probe_receivers
from jetson_kit.watch.sinks.discovery import Topics
from tests.delivery.site import DOOR, running, sent
from tests.testbed import wait_until

pytestmark = pytest.mark.stack

SMOKE = Rule(name="smoke", alert="Is there smoke?")
STATE = "jetson-cosmos/site/gate/door"


@pytest.fixture
def table(broker, home, monkeypatch):
    monkeypatch.setattr(mqtt, "_DISCOVERY_S", 0)
    broker.start().listen()
    return {"url": broker.url}


def entities(broker):
    """What a Home Assistant that started now would find, by name."""
    configs = [json.loads(t) for topic, t in broker.retained().items() if topic.endswith("/config")]
    return {config["name"]: config for config in configs}


def wait_online(broker, times=1):
    wait_until(lambda: broker.on("/site/status").count("online") >= times)


def test_an_alert_has_an_event_a_picture_and_a_score(broker, table):
    with running(mqtt=table) as site:
        raised = site.raise_alert()
        site.clear(raised)
    found = entities(broker)
    assert set(found) == {
        *("gate door", "gate door score", "gate door event", "gate door picture"),
        *("gate camera", "model server", "door"),
    }
    assert len({config["unique_id"] for config in found.values()}) == 7
    # These two name the entity in installations that exist.
    assert found["gate door"]["unique_id"] == found["gate door score"]["state_topic"] == STATE
    assert "homeassistant/binary_sensor/jetson-cosmos-site-125b24/gate-door-a73d0d/config" in (
        broker.retained()
    )
    event = found["gate door event"]["state_topic"]
    picture = found["gate door picture"]["image_topic"]
    assert [topic for topic, _ in broker.messages if topic in (event, picture)] == [
        *(picture, event, event)
    ]
    assert broker.retained()[picture].encode(errors="surrogateescape") == site.picture.read_bytes()
    told = [(each["event_type"], each["question"]) for each in broker.on(event)]
    assert told == [("raised", DOOR.alert), ("cleared", DOOR.alert)]
    assert event not in broker.retained()
    ours = {topic for topic, _ in broker.messages if topic.startswith("jetson-cosmos/")}
    assert ours == {STATE, "jetson-cosmos/site/status", "jetson-cosmos/site/alerts"}


def test_an_alert_without_a_picture_does_not_show_an_earlier_one(broker, table):
    for has_picture in (True, False):
        with running(mqtt=table) as site:
            site.raise_alert(has_picture)
        topic = entities(broker)["gate door picture"]["image_topic"]
        assert (topic in broker.retained()) == has_picture


def test_a_late_check_never_overwrites_the_state(broker, table):
    with running(mqtt=table) as site:
        current = site.check()
        late = site.raise_alert(late=True)
    assert json.loads(broker.retained()[STATE]) == sent(current)
    assert broker.on("/site/alerts") == [sent(late)]


def test_camera_and_server_health(broker, table):
    with running(mqtt=table) as site:
        wait_online(broker)
        camera, server = (
            entities(broker)[n]["state_topic"] for n in ("gate camera", "model server")
        )
        site.update()
        wait_until(lambda: broker.on(camera)[-1]["ok"])
        site.update("covered", "Cannot reach it.")
        wait_until(lambda: broker.on(camera)[-1]["ok"] is broker.on(server)[-1]["ok"] is False)
    assert broker.on(camera)[-1]["status"] == "covered"


def test_a_removed_rule_leaves_nothing_behind(broker, table, monkeypatch):
    monkeypatch.setattr(mqtt, "_OTHER_BOARDS_ANSWER_S", 0.1)
    with running("other", mqtt=table), running(pairs=[("yard", SMOKE)], mqtt=table) as site:
        site.clear(site.raise_alert(source="yard", rule=SMOKE))
    others = {topic for topic in broker.retained() if "other" in topic}
    broker.messages.clear()
    with running(pairs=[("gate", DOOR), ("gate", SMOKE)], mqtt=table) as site:
        wait_online(broker)
        topics = [topic for topic, _ in broker.messages]
        removed = topics.index("jetson-cosmos/site/yard/smoke")
        assert removed < topics.index("jetson-cosmos/site/status")
        assert not any("yard" in topic for topic in broker.retained())
        site.raise_alert(rule=SMOKE)
        wait_until(lambda: broker.on("/site/gate/smoke")[-1]["alert"] == "yes")
        site.apply(("gate", DOOR))
        site.check(rule=SMOKE)
    assert not any("smoke" in topic for topic in broker.retained())
    assert STATE in broker.retained() and others and others < set(broker.retained())


def test_two_boards_of_one_name_keep_their_connections_and_warn(
    broker, table, monkeypatch, tmp_path
):
    with running(mqtt=table) as first:
        wait_online(broker)
        monkeypatch.setenv("JETSON_COSMOS_HOME", str(tmp_path / "second"))
        with running(pairs=[("yard", SMOKE)], mqtt=table) as second:
            wait_online(broker, 2)
            assert {"gate door", "yard smoke"} < set(entities(broker))
            assert broker.on("/site/status") == ["online", "online"]
    for site in (first, second):
        assert ["its own --name" in each.text for each in site.said] == [True]


def test_cloned_cards_get_different_client_ids(tmp_path):
    def id_with(serial):
        (tmp_path / "serial").write_text(serial)
        return board_id(Home.under(tmp_path), [tmp_path / "serial", tmp_path / "absent"])

    assert id_with("1421") == id_with("1421") != id_with("1422")


def test_events_are_repeated_for_a_home_assistant_that_was_away(broker, table):
    def say(status):
        broker.publish("ha/status", status)

    with running(mqtt=table | {"discovery_prefix": "ha"}) as site:
        seen = site.raise_alert()
        wait_until(lambda: broker.on("/site/alerts"))
        event = entities(broker)["gate door event"]["state_topic"]
        say("offline")
        # The broker confirms this to the watch only after it has passed on the "offline".
        check = site.check()
        wait_until(lambda: sent(check) in broker.on(STATE))
        missed = site.clear(seen)
        wait_until(lambda: len(broker.on(event)) == 2)
        say("online")
        wait_until(lambda: len(broker.on(event)) == 3)
    assert [each["id"] for each in broker.on(event)] == [seen.id, missed.id, missed.id]
    assert len(broker.on("/site/alerts")) == 2


def test_a_probe_checks_the_login_and_leaves_a_running_watch_alone(broker, table):
    def probe(url):
        settings = WatchSettings.model_validate({"mqtt": {"url": url}})
        return next(probe_receivers(settings, "site", Path()))[1:]

    with running(mqtt=table | {"home_assistant": False}) as site:
        wait_online(broker)
        assert probe(broker.url)[0]
        assert probe(broker.url.replace("Zq9", "Zq8")) == (
            False,
            "it refuses the login (Not authorized)",
        )
    assert set(broker.retained()) == {STATE, "jetson-cosmos/site/status"}
    assert broker.on("/site/status") == ["online", "offline"] and not site.said


def test_a_reconnect_does_not_bring_an_old_no_back_online(broker, table):
    with running(mqtt=table) as site:
        site.check(answer="no", alert="no")
        wait_until(lambda: "no" in [each.get("alert") for each in broker.on(STATE)])
        broker.stop()
        wait_until(lambda: "Cannot deliver" in str(site.said))
        site.check(answer="yes", alert="yes")
        broker.messages.clear()
        broker.start()
        wait_online(broker)
    assert {each["alert"] for each in broker.on(STATE)} == {"yes"}


def test_a_broker_that_closes_on_a_large_picture_gets_each_alert_once(broker, monkeypatch):
    monkeypatch.setattr(mqtt, "_DISCOVERY_S", 0)
    broker.start("max_packet_size 10000").listen()
    with running(mqtt={"url": broker.url}) as site:
        alerts = [site.raise_alert() for _ in range(3)]
        wait_until(lambda: len(broker.on("/site/alerts")) == 3)
    event = entities(broker)["gate door event"]["state_topic"]
    assert broker.on("/site/alerts") == [sent(each) for each in alerts]
    assert [each["id"] for each in broker.on(event)] == [each.id for each in alerts]
    assert broker.on("/site/status").count("online") == 2 and "take a picture" in site.text


def test_a_refused_login_is_waited_out_and_a_mended_one_gets_the_alerts(broker, table):
    with running(mqtt={"url": broker.url.replace("Zq9", "Zq8")}) as site:
        raised = site.raise_alert()
        assert wait_until(lambda: site.outputs[0]["retry_in_s"]) >= 60
        assert "refuses the login" in site.text
        site.apply(mqtt=table)
        wait_until(lambda: broker.on("/site/alerts") == [sent(raised)])


def test_a_switch_turns_a_rule_off_and_it_never_shows_as_no(broker, table):
    def shown():
        return broker.on(switch["state_topic"])[-1]["on"], broker.on(STATE)[-1]["alert"]

    with running(mqtt=table) as site:
        site.check()
        wait_online(broker)
        switch = entities(broker)["door"]
        wait_until(lambda: shown() == (True, "no"))
        broker.publish(switch["command_topic"], "OFF")
        wait_until(lambda: shown() == (False, "off"))
        broker.publish(switch["command_topic"], "ON")
        wait_until(lambda: shown() == (True, "unknown"))
    assert site.switched == [("door", False), ("door", True)]


def test_a_retained_command_switches_nothing(broker, table):
    broker.publish(Topics("site").command("door"), "OFF", retain=True)
    with running(mqtt=table) as site:
        wait_online(broker)
    assert not site.switched
