"""What a webhook and a phone get when they work."""

import base64
import io
import logging
import re
import sys
from dataclasses import replace
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image

from jetson_kit.errors import HostError, UsageError
from jetson_kit.watch.events import Gap, Outage
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.sinks.deliveries import probe_receivers
from tests.delivery.receivers import TOPIC
from tests.delivery.site import DOOR, NOISE, now, running, sent
from tests.testbed import free_port, wait_until

LOST = Outage("gate", "lost", "No route to the camera.", now())


def a_bad_night(site):
    raised = site.raise_alert()
    site.explain(raised)
    site.post(LOST)
    site.post(replace(LOST, ended=now()))
    site.post(Gap("gate", "door", now(), now(), 2, "2 frames were dropped."))
    site.update()
    site.deliveries.post_summary("Yesterday", "1 alert")
    return raised, site.clear(raised)


def test_a_webhook_gets_other_kinds_of_message_only_on_request(web):
    with running(webhook={"url": web.url}) as site:
        checks = a_bad_night(site)
    assert web.documents == [sent(check) for check in checks]
    assert {each["question"] for each in web.documents} == {DOOR.alert}

    web.requests.clear()
    more = {"picture": True, "outages": True, "follow_up": True}
    with running(webhook={"url": web.url, **more}) as site:
        a_bad_night(site)
    raised, explained, lost, back, gap, cleared = web.documents
    assert {each["watcher"] for each in web.documents} == {"site"}
    assert base64.b64decode(raised["picture_base64"]) == site.picture.read_bytes()
    assert [each["event"] for each in (lost, back, gap)] == ["outage", "recovered", "gap"]
    assert (lost["source"], lost["cause"], lost["message"]) == ("gate", "lost", LOST.message)
    assert lost["outage_id"] == back["outage_id"] and lost["id"] != back["id"]
    assert cleared["alert_id"] == raised["id"] and "picture_base64" not in cleared
    assert (explained["event"], explained["alert_id"]) == ("explained", raised["id"])
    assert (raised["reason"], explained["reason"]) == ("It scored 0.90.", "It is ajar.")


def test_only_the_receiver_that_asks_waits_for_the_sentence(web):
    waits = {"url": f"{web.url}/waits", "wait_for_reason": "60s", "follow_up": True}
    with running(webhook=waits, notify={"urls": f"json://{web.address}/phone"}) as site:
        first = site.raise_alert()
        cleared, second = site.clear(first), site.raise_alert()
        wait_until(lambda: len(web.accepted) == 2)
        assert [each.path for each in web.accepted] == ["/phone", "/phone"]
        site.explain(first)
        site.explain(second, None)
        wait_until(lambda: len(web.accepted) == 5)
    assert web.documents[2:] == [
        sent(first) | {"reason": "It is ajar."},
        *map(sent, (cleared, second)),
    ]


def test_a_sentence_that_is_late_holds_no_alert_back(web):
    with running(webhook={"url": web.url, "wait_for_reason": 0.05, "follow_up": True}) as site:
        raised = site.raise_alert()
        wait_until(lambda: web.accepted)
        site.explain(raised)
    assert [each["event"] for each in web.documents] == ["raised", "explained"]


def test_a_stop_sends_an_alert_that_waits_for_its_sentence(web):
    with running(webhook={"url": web.url, "wait_for_reason": 60}) as site:
        raised = site.raise_alert()
    assert web.documents == [sent(raised)]


def test_a_sign_of_life_has_the_figures_and_the_problems(web):
    with running(webhook={"url": web.url, "status_every": "1h"}) as site:
        site.update("lost")
        site.update("lost")
    (status,) = web.documents
    assert (status["event"], status["watcher"]) == ("status", "site")
    assert (status["cameras"][0]["status"], status["checks_per_s"]) == ("lost", 2)
    assert [each["kind"] for each in status["problems"]] == ["camera"]


def test_ntfy_gets_the_picture_and_its_url_stays_secret(home, web, monkeypatch, capfd):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    monkeypatch.setenv("PHONE", web.ntfy)
    web.reply = lambda request: 503
    with running(notify={"urls": ["${PHONE}"]}) as first:
        first.raise_alert()
        wait_until(lambda: first.said)
    assert "notify URL 1 (ntfy): it is not available (HTTP 503)" in first.text
    stored = [path.read_bytes() for path in home.state.rglob("*") if path.is_file()]
    assert TOPIC not in str([first.said, stored, capfd.readouterr()])

    web.reply = lambda request: 200
    with running(notify={"urls": ["${PHONE}", web.ntfy]}):
        pass
    (request,) = web.accepted
    address = urlsplit(request.path)
    fields = parse_qs(address.query)
    assert (address.path, fields["title"]) == (f"/{TOPIC}", ["Alert: door on gate"])
    assert fields["message"][0].startswith("Is the door open?\nIt scored 0.90.\n")
    assert fields["message"][0].endswith("site, score 0.90")
    assert request.body == first.picture.read_bytes()


def test_a_phone_hears_of_more_on_request(web):
    more = {"cleared": True, "outages": True, "follow_up": True}
    with running(notify={"urls": f"json://{web.address}/", **more}) as site:
        a_bad_night(site)
    assert [each["title"] for each in web.documents] == [
        "Alert: door on gate",
        "More on the alert: door on gate",
        "Camera gate is not working",
        "Camera gate works again",
        "Frames were not checked: door on gate",
        "Yesterday",
        "Cleared: door on gate",
    ]


def test_mail_has_the_picture_and_the_models_text_stays_text(mail):
    with running(notify={"urls": mail.url("guard@example.com")}) as site:
        site.raise_alert(source="Tür\nBcc: x", reason="<a href=x>Open</a>")
    (letter,) = mail.mails
    assert (letter["Subject"], letter["Bcc"]) == ("Alert: door on Tür Bcc: x", None)
    assert not letter.get_body(["html"]) and "<a href=x>" in letter.get_body().get_content()
    (picture,) = (part for part in letter.walk() if part.get_content_type() == "image/jpeg")
    assert Image.open(io.BytesIO(picture.get_content())).size == NOISE.size


@pytest.mark.parametrize(
    "url",
    [
        f"discord://{'1' * 18}/{'t' * 64}",
        f"discord://{'1' * 18}/{'t' * 64}?format=markdown",
        "slack://xoxb-1234-1234-abc124/#guards",
    ],
)
def test_the_models_text_pings_nobody_and_hides_no_link(web, url):
    web.reply = lambda request: (200, {"ok": True, "channel": "C1"})
    sign = "A sign says @everyone @here <@&42> <!channel> [pay](http://x.test) <http://x.test|pay>"
    with running(notify={"urls": url}) as site:
        site.raise_alert(with_picture=False, reason=sign)
    (message,) = web.documents
    assert "A sign says" in str(message) and "allow_mentions" not in message
    assert not re.search(r"@everyone|@here|<@&|<!|\]\(|<http", str(message))


def probed(**tables):
    return list(probe_receivers(WatchSettings.model_validate(tables), "site", Path()))


def test_a_wrong_notify_url_is_refused_and_not_repeated(monkeypatch):
    with pytest.raises(UsageError, match="Notify URL 2 is not") as refusal:
        probed(notify={"urls": ["json://127.0.0.1:1", f"nfty://{TOPIC}"]})
    assert TOPIC not in str(refusal.value)
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(HostError, match=r"\[notify\]"):
        probed(notify={"urls": "json://127.0.0.1:1"})


def test_each_output_is_probed_and_no_alarm_is_set_off(web):
    closed = f"127.0.0.1:{free_port()}"
    results = probed(
        mqtt={"url": closed},
        webhook={"url": f"{web.url}/{TOPIC}"},
        notify={"urls": [web.ntfy, f"ntfy://{closed}/{TOPIC}?mode=private"]},
    )
    assert [works for _, works, _ in results] == [False, True, True, False]
    assert TOPIC not in str(results)
    head, test = web.requests
    assert head.method == "HEAD" and test.json["title"] == "Test from site"
    web.reply = lambda request: 401
    assert probed(webhook={"url": web.url})[0][1:] == (False, "it refuses the login (HTTP 401)")
