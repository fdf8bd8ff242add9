import base64
import email
import email.policy
import io
import json
import logging
import socketserver
import sys
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from PIL import Image

from jetson_kit.errors import HostError, UsageError
from jetson_kit.events import ignore
from jetson_kit.watch.events import Gap, Outage
from jetson_kit.watch.outputs import probe_outputs
from jetson_kit.watch.settings import WatchSettings
from jetson_kit.watch.settings.outputs import WebhookSettings
from jetson_kit.watch.sinks.base import QueuedEvent
from jetson_kit.watch.sinks.delivery import DeliveryWorker
from jetson_kit.watch.sinks.outbox import Outbox
from jetson_kit.watch.sinks.webhook import Webhook
from tests.history.staged import GREY, ago, staged
from tests.testbed import free_port, wait_until

LEFT = (0, 0, 0.5, 1)
LOST = Outage("gate", "lost", "No route to the camera.", ago(minutes=1))
TOPIC = "s3cret-topic"


def alert(number):
    return QueuedEvent({"source": "a", "rule": "b", "event": "raised", "id": number})


def serve(server):
    threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
    with server:
        yield server
        server.shutdown()


@pytest.fixture
def service():
    """Takes any request. `status(body)` decides the reply."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if (status := server.status(body)) == 200:
                server.received.append((self.command, self.path, body))
            self.send_response(status)
            self.end_headers()

        do_HEAD = do_POST

        def log_message(self, *_):
            pass

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.received, server.status = [], lambda body: 200
    server.address = f"127.0.0.1:{server.server_port}"
    server.ntfy = f"ntfy://{server.address}/{TOPIC}?mode=private"
    yield from serve(server)


@pytest.fixture
def mail_server():
    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            self.wfile.write(b"220 ready\r\n")
            for line in self.rfile:
                if line.upper().startswith(b"DATA"):
                    self.wfile.write(b"354 go on\r\n")
                    text = b"".join(iter(self.rfile.readline, b".\r\n"))
                    server.mails.append(email.message_from_bytes(text, policy=email.policy.default))
                self.wfile.write(b"250 fine\r\n")

    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler)
    server.mails = []
    yield from serve(server)


def test_the_outbox_keeps_the_newest_alerts_and_survives_a_damaged_file(tmp_path):
    said = []
    outbox = Outbox(tmp_path, said.append, most=3)
    for number in range(6):
        outbox.add(alert(number))
    assert len(list(tmp_path.iterdir())) == 3
    assert len(said) == 1
    min(tmp_path.iterdir()).write_text("{")
    again = Outbox(tmp_path, said.append, most=3)
    assert (len(again), again.oldest()) == (2, alert(4))


def test_a_failing_webhook_gets_its_alerts_later_and_a_rejection_blocks_none(tmp_path, hook):
    said, outbox = [], Outbox(tmp_path, ignore, most=10)
    hook.status = 400
    webhook = Webhook(WebhookSettings(url=f"{hook.url}/secret"))
    worker = DeliveryWorker(webhook, outbox, said.append)
    worker.start()
    worker.post_event(alert(0))
    wait_until(lambda: not len(outbox))
    hook.status = 503
    worker.post_event(alert(1))
    worker.post_event(alert(2))
    wait_until(lambda: "HTTP 503" in str(said))
    hook.status = 200
    worker.close(None)
    assert hook.received == [alert(1).alert, alert(2).alert]
    assert "HTTP 400" in str(said)
    assert "secret" not in str(said)
    assert not list(tmp_path.iterdir())


def a_bad_night(stage):
    raised = stage.raise_alert(region=LEFT)
    stage.outputs(LOST)
    stage.outputs(replace(LOST, ended=ago()))
    stage.outputs(Gap("gate", "door", ago(), ago(), 2, "2 frames were dropped."))
    return raised, stage.clear(raised)


def test_a_webhook_gets_pictures_and_outages_only_on_request(history, hook):
    with staged(webhook={"url": hook.url}) as stage:
        checks = a_bad_night(stage)
    assert hook.received == [check.document() for check in checks]

    hook.received.clear()
    with staged(webhook={"url": hook.url, "picture": True, "outages": True}) as stage:
        a_bad_night(stage)
    raised, lost, back, gap, cleared = hook.received
    assert base64.b64decode(raised["picture_base64"]) == history.alerts()[1].picture.read_bytes()
    assert [each["event"] for each in (lost, back, gap)] == ["outage", "recovered", "gap"]
    assert (lost["source"], lost["cause"], lost["message"]) == ("gate", "lost", LOST.message)
    assert lost["outage_id"] == back["outage_id"] and lost["id"] != back["id"]
    assert cleared["alert_id"] == raised["id"] and "picture_base64" not in cleared


def test_a_picture_that_is_refused_does_not_cost_the_alert(home, service):
    service.status = lambda body: 413 if len(body) > 1500 else 200
    webhook = {"url": f"http://{service.address}/hook", "picture": True}
    with staged(webhook=webhook, notify={"urls": service.ntfy}) as stage:
        raised = stage.raise_alert(region=LEFT)
    to_phone, to_hook = (json.loads(body) for _, _, body in sorted(service.received))
    assert to_hook == raised.document() and "It is ajar." in to_phone["message"]


def test_ntfy_gets_the_picture_and_its_url_stays_secret(history, home, service, monkeypatch, capfd):
    monkeypatch.setattr(logging.root, "handlers", [logging.StreamHandler()])
    monkeypatch.setenv("PHONE", service.ntfy)
    service.status = lambda body: 503
    with staged(notify={"urls": ["${PHONE}"]}) as first:
        a_bad_night(first)
        wait_until(lambda: first.said)
    assert "notify URL 1 (ntfy): HTTP 503" in first.said[0].text
    stored = [path.read_bytes() for path in home.state.rglob("*") if path.is_file()]
    assert TOPIC not in str([first.said, stored, capfd.readouterr()])

    service.status = lambda body: 200
    with staged(notify={"urls": ["${PHONE}", service.ntfy]}):
        pass
    ((_, path, body),) = service.received
    fields = parse_qs(urlsplit(path).query)
    assert (urlsplit(path).path, fields["title"]) == (f"/{TOPIC}", ["Alert: door on gate"])
    assert fields["message"][0].startswith("Is the door open?\nIt is ajar.\n")
    assert fields["message"][0].endswith("site, score 0.90")
    assert body == history.alerts()[0].picture.read_bytes()


def test_a_phone_hears_of_clears_and_outages_on_request(home, service):
    notify = {"urls": f"json://{service.address}/", "cleared": True, "outages": True}
    with staged(notify=notify) as stage:
        a_bad_night(stage)
    assert [json.loads(body)["title"] for _, _, body in service.received] == [
        "Alert: door on gate",
        "Camera gate is not working",
        "Camera gate works again",
        "Frames were not checked: door on gate",
        "Cleared: door on gate",
    ]


def test_mail_has_the_picture_and_the_models_text_stays_text(home, mail_server):
    address = f"127.0.0.1:{mail_server.server_address[1]}"
    url = f"mailto://{address}?from=kit@example.com&to=guard@example.com&mode=insecure"
    with staged(notify={"urls": url}) as stage:
        stage.raise_alert(source="Tür\nBcc: x@example.com", reason="<a href=x>Open</a>")
    (mail,) = mail_server.mails
    assert (mail["Subject"], mail["Bcc"]) == ("Alert: door on Tür Bcc: x@example.com", None)
    assert not mail.get_body(["html"]) and "<a href=x>" in mail.get_body(["plain"]).get_content()
    (picture,) = (part for part in mail.walk() if part.get_content_type() == "image/jpeg")
    assert Image.open(io.BytesIO(picture.get_content())).size == GREY.size


def probed(**tables):
    return list(probe_outputs(WatchSettings.model_validate(tables), "site", Path()))


def test_a_wrong_notify_url_is_refused_and_not_repeated(monkeypatch):
    with pytest.raises(UsageError, match="Notify URL 2 is not") as refusal:
        probed(notify={"urls": ["json://127.0.0.1:1", f"nfty://{TOPIC}"]})
    assert TOPIC not in str(refusal.value)
    monkeypatch.setitem(sys.modules, "apprise", None)
    with pytest.raises(HostError, match=r"\[notify\]"):
        probed(notify={"urls": "json://127.0.0.1:1"})


def test_each_output_is_probed_and_no_alarm_is_set_off(service):
    closed = f"127.0.0.1:{free_port()}"
    results = probed(
        mqtt={"url": closed},
        webhook={"url": f"http://{service.address}/{TOPIC}"},
        notify={"urls": [service.ntfy, f"ntfy://{closed}/{TOPIC}?mode=private"]},
    )
    assert [works for _, works, _ in results] == [False, True, True, False]
    assert TOPIC not in str(results)
    head, test = service.received
    assert head[0] == "HEAD" and json.loads(test[2])["title"] == "Test from site"
    service.status = lambda body: 401
    assert probed(webhook={"url": service.address})[0][1:] == (False, "HTTP 401")
