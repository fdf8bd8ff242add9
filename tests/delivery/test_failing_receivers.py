"""Real Apprise and the real webhook, against receivers that fail as those in the field do."""

import threading
from email.utils import formatdate

import pytest

from jetson_kit.watch.sinks.failures import http_failure
from tests.delivery.site import running, sent
from tests.testbed import wait_until

BOT = "tgram://123456789:abcdefg_hijklmnop"
SLACK = "slack://xoxb-1234-1234-abc124/#guards"


def telegram(status, description):
    return status, {"ok": False, "error_code": status, "description": description}


def failure_of(site, number=0):
    return wait_until(lambda: site.outputs[number]["retry_in_s"] and site.outputs[number])


def test_one_who_blocks_the_bot_costs_the_others_nothing(web):
    blocked = telegram(403, "Forbidden: bot was blocked by the user")
    web.reply = lambda request: blocked if b"70002" in request.body else 200
    with running(notify={"urls": f"{BOT}/70001/70002"}) as site:
        site.raise_alert()
        failure = failure_of(site, 1)
        site.raise_alert(), site.raise_alert()
    assert [(b"70001" in r.body, r.has_picture) for r in web.accepted] == [(True, True)] * 3
    assert len(web.requests) == 4
    assert failure["name"] == "notify URL 1 (Telegram, recipient 2)"
    assert failure["error"] == "the recipient has blocked the bot (HTTP 403)"
    assert site.last_outputs[0]["error"] is None

    # Taking that person out of the URL hands their alerts to nobody else.
    with running(notify={"urls": f"{BOT}/70001"}) as site:
        pass
    assert len(web.accepted) == 3 and "recipient 2): 3." in site.text


@pytest.mark.parametrize(
    "to", ["dead@example.com,guard@example.com", "guard@example.com&cc=dead@example.com"]
)
def test_a_dead_mail_address_gives_the_other_no_copies(mail, to):
    with running(notify={"urls": mail.url(to)}) as site:
        site.raise_alert(), site.raise_alert()
        wait_until(lambda: len(mail.mails) >= 2 and site.said)
    assert [letter["To"] for letter in mail.mails] == ["guard@example.com"] * 2
    assert "refuses" in site.text


def test_a_slack_bot_that_may_not_upload_posts_the_text_once(web):
    posted, refused = {"ok": True, "channel": "C1"}, {"ok": False, "error": "missing_scope"}
    web.reply = lambda request: (200, posted if "postMessage" in request.path else refused)
    with running(notify={"urls": SLACK}) as site:
        site.raise_alert(), site.raise_alert()
    assert sum("postMessage" in request.path for request in web.requests) == 2
    assert len(site.said) == 1 and "lacks a permission" in site.text


@pytest.mark.parametrize(
    ("url", "reply", "cause"),
    [
        (f"{BOT}/70001", telegram(400, "Bad Request: chat not found"), "no such chat"),
        (f"{BOT}/70001", telegram(401, "Unauthorized"), "refuses the login"),
        (SLACK, (200, {"ok": False, "error": "invalid_auth"}), "refuses the login"),
        (SLACK, (200, {"ok": False, "error": "channel_not_found"}), "no such chat"),
        ("ntfy", (403, {"code": 40301, "error": "forbidden"}), "may not send there"),
        ("ntfy", (429, {"code": 42908, "error": "limit reached"}), "quota"),
        ("webhook", 404, "no such address"),
        ("webhook", 401, "refuses the login"),
    ],
)
def test_a_refusal_is_named_and_waited_out(web, url, reply, cause):
    web.reply = lambda request: reply
    notify = {"notify": {"urls": web.ntfy if url == "ntfy" else url}}
    with running(**{"webhook": {"url": web.url}} if url == "webhook" else notify) as site:
        site.raise_alert(with_picture=False)
        failure = failure_of(site)
        site.raise_alert()
    assert cause in failure["error"] and failure["retry_in_s"] >= 60
    assert (len(web.requests), site.last_outputs[0]["waiting"]) == (1, 2)


def test_a_wrong_mail_password_is_tried_once_and_its_alerts_follow_the_right_one(mail):
    mail.takes_logins = False
    with running(notify={"urls": mail.url("guard@example.com", "wrong")}) as site:
        site.raise_alert()
        assert failure_of(site)["error"] == "it refuses the login (SMTP 535)"
        site.raise_alert()
        assert mail.logins == 1
        mail.takes_logins = True
        site.apply(notify={"urls": mail.url("guard@example.com")})
    assert len(mail.mails) == 2


@pytest.mark.parametrize("output", ["webhook", "ntfy", "discord"])
def test_retry_after_is_honoured(web, output):
    web.reply = lambda request: (429, {}, {"Retry-After": "3600"})
    tables = {
        "webhook": {"webhook": {"url": web.url, "picture": True}},
        "ntfy": {"notify": {"urls": web.ntfy}},
        "discord": {"notify": {"urls": f"discord://{'1' * 18}/{'t' * 64}"}},
    }
    with running(**tables[output]) as site:
        site.raise_alert()
        assert 3000 < failure_of(site)["retry_in_s"] <= 3600
        site.raise_alert()
    assert len(web.requests) == 1


def test_a_date_to_retry_at_is_read_by_the_receivers_clock():
    headers = {"Date": formatdate(1000, usegmt=True), "Retry-After": formatdate(1090, usegmt=True)}
    assert http_failure(503, headers).retry_after_s == 90
    assert http_failure(503, {"Retry-After": "soon"}).retry_after_s is None


def test_a_group_that_became_a_supergroup_gets_its_alerts_at_the_new_id(web):
    moved = telegram(400, "Bad Request: group chat was upgraded to a supergroup chat")
    web.reply = lambda request: 200 if b"-10070002" in request.body else moved
    with running(notify={"urls": f"{BOT}/-70001"}) as site:
        site.raise_alert()
        assert "supergroup" in failure_of(site)["error"]
    with running(notify={"urls": f"{BOT}/-10070002"}) as site:
        pass
    assert len(web.accepted) == 1 and "has changed" in site.text


def test_a_receiver_that_rejects_everything_is_failing_and_loses_nothing(web):
    web.reply = lambda request: 400
    with running(webhook={"url": f"{web.url}/secret"}) as site:
        alerts = [site.raise_alert(), site.raise_alert()]
        wait_until(lambda: len(web.requests) >= 3)
        (output,) = site.outputs
        assert "HTTP 400" in output["error"] and (output["waiting"], output["dropped"]) == (2, 0)
        web.reply = lambda request: 200
        wait_until(lambda: len(web.accepted) == 2 and not site.outputs[0]["error"])
    assert {each["id"] for each in web.documents} == {each.id for each in alerts}
    assert "secret" not in site.text


def test_one_rejected_alert_is_counted_and_blocks_no_other(web):
    web.reply = lambda request: 422 if b"odd" in request.body else 200
    with running(webhook={"url": web.url}) as site:
        site.raise_alert(reason="odd")
        good = site.raise_alert()
        wait_until(lambda: "is dropped" in site.text)
    assert web.documents == [sent(good)]
    (output,) = site.last_outputs
    assert (output["error"], output["waiting"], output["dropped"]) == (None, 0, 1)


def test_a_picture_that_is_refused_costs_no_alert_and_is_not_sent_again(web):
    refused = {"code": 40014, "error": "invalid request: attachments not allowed"}
    web.reply = lambda request: (400, refused) if request.has_picture else 200
    webhook = {"url": f"{web.url}/hook", "picture": True}
    with running(webhook=webhook, notify={"urls": web.ntfy}) as site:
        site.raise_alert(), site.raise_alert()
    assert (len(web.accepted), sum(each.has_picture for each in web.requests)) == (4, 2)
    assert "takes no attachments" in site.text


def test_alerts_follow_a_mended_path_and_the_edit_does_not_wait(web):
    asked, release = threading.Event(), threading.Event()

    def reply(request):
        if request.path == "/hook":
            return 200
        asked.set()
        release.wait(60)
        return 404

    web.reply = reply
    with running(webhook={"url": f"{web.url}/hoko"}) as site:
        alerts = [site.raise_alert() for _ in range(3)]
        assert asked.wait(60)
        site.apply(webhook={"url": f"{web.url}/hook"})
        assert not web.requests
        release.set()
    assert web.documents == [sent(each) for each in alerts]
    assert "Its waiting alerts (3) go to the new address" in site.text


def test_alerts_stay_when_the_new_receiver_is_unrelated(web):
    down = f"http://localhost:{web.server_port}/alarm"
    web.reply = lambda request: 503 if request.path == "/alarm" else 200
    with running(webhook={"url": down}) as site:
        raised = site.raise_alert()
    with running(webhook={"url": f"{web.url}/trial"}, notify={"urls": web.ntfy}) as site:
        pass
    assert not web.accepted and "so they are not sent" in site.text
    web.reply = lambda request: 200
    with running(webhook={"url": down}):
        pass
    assert web.documents == [sent(raised)]
