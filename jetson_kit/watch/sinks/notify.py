"""Alerts to phones, chats and mail, through Apprise."""

import logging
import re
from datetime import datetime
from typing import Any

from jetson_kit.errors import HostError, UsageError
from jetson_kit.media.addresses import expand
from jetson_kit.watch.settings.outputs import NotifySettings
from jetson_kit.watch.sinks.base import OUTAGE_EVENTS, QueuedEvent, Rejected, Sink, Undelivered

_TRIES_WITH_PICTURE = 2
_NEVER_ACCEPTED = ("HTTP 400", "HTTP 413", "HTTP 422")
_STATUS = re.compile(r"\berror=(\d{3})\b")
_TITLES = {"raised": "Alert", "cleared": "Cleared", "gap": "Frames were not checked"}
_TYPES = {"raised": "warning", "cleared": "success", "recovered": "success"}


class Notifier(Sink):
    """One URL, so that a service that is down does not make another get an alert twice."""

    # Nobody wants thousands of old messages on a phone.
    most_waiting = 100

    def __init__(self, settings: NotifySettings, number: int, watcher: str) -> None:
        self.destination = expand(settings.urls[number - 1]).strip()
        self._apprise = _apprise_for(self.destination, number)
        # Any part of the URL may be its secret, even the host.
        self.name = f"notify URL {number} ({self._apprise[0].service_name})"
        self.events = (
            "raised",
            *(["cleared"] if settings.cleared else []),
            *(OUTAGE_EVENTS if settings.outages else []),
        )
        self._watcher = watcher
        self._failures = 0

    def send_event(self, event: QueuedEvent) -> None:
        title, body = describe(event, self._watcher)
        kind = _TYPES.get(event.alert["event"], "failure")
        jpeg = event.read_picture()
        try:
            try:
                self._notify(title, body, kind, jpeg)
            except Undelivered as error:
                # A server may take no attachments. The alert matters more than its picture.
                self._failures += 1
                is_down = not str(error).startswith("HTTP 4") or str(error) == "HTTP 429"
                if not jpeg or (is_down and self._failures <= _TRIES_WITH_PICTURE):
                    raise
                self._notify(title, body, kind, None)
        except Undelivered as error:
            if str(error) in _NEVER_ACCEPTED:
                raise Rejected(str(error)) from None
            raise
        self._failures = 0

    def probe(self) -> str:
        self._notify(f"Test from {self._watcher}", "Alerts will arrive here.", "info", None)
        return "a test message was sent"

    def _notify(self, title: str, body: str, kind: str, jpeg: bytes | None) -> None:
        from apprise.attachment.memory import AttachMemory

        attachment: Any = AttachMemory
        attach = jpeg and attachment(content=jpeg, name="alert.jpg", mimetype="image/jpeg")
        # As text, the model's words are escaped for services that take HTML or Markdown.
        result = self._apprise.notify(body, title, kind, body_format="text", attach=attach or None)
        if not result:
            # Apprise's log can hold parts of the URL, so only a status is taken from it.
            status = _STATUS.search(" ".join(entry.message for entry in result.logs()))
            raise Undelivered(f"HTTP {status[1]}" if status else "it is unreachable, or refused")


def describe(event: QueuedEvent, watcher: str) -> tuple[str, str]:
    """A title and a body for a person to read."""
    fields = event.alert
    kind, source = fields["event"], fields.get("source")
    if kind in _TITLES:
        title = f"{_TITLES[kind]}: {fields['rule']} on {source}"
    else:
        what = f"Camera {source}" if source else "The model server"
        title = f"{what} {'works again' if kind == 'recovered' else 'is not working'}"
    time = datetime.fromisoformat(fields["time"]).astimezone()
    facts = [f"{time:%Y-%m-%d %H:%M:%S %Z}", watcher]
    if fields.get("score") is not None:
        facts.append(f"score {fields['score']:.2f}")
    if fields.get("late"):
        facts.append("found late")
    said = fields.get("reason") or (fields.get("message") if kind != "recovered" else None)
    body = "\n".join(filter(None, [event.question, said, ", ".join(facts)]))
    return " ".join(_encodable(title).split()), _encodable(body)


def _encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


def _apprise_for(url: str, number: int) -> Any:
    try:
        from apprise import Apprise, AppriseAsset
    except ImportError:
        raise HostError(
            "Notifications need Apprise, which is not installed.",
            next_step="pip install '.[notify]' in the folder of jetson-cosmos",
        ) from None
    logging.getLogger("apprise").propagate = False
    # Without empty image URLs, each message would make the phone fetch Apprise's logo.
    asset = AppriseAsset(
        app_id="jetson-cosmos",
        app_desc="jetson-cosmos",
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
    )
    service = Apprise.instantiate(url, asset=asset)
    if service is None:
        raise UsageError(
            f"Notify URL {number} is not an address that Apprise knows.",
            next_step="write it as ntfy://TOPIC, tgram://BOT_TOKEN/CHAT_ID or mailtos://USER:PASSWORD@HOST",
            alternatives=["for an HTTP receiver of your own, use --webhook"],
        )
    apprise = Apprise(asset=asset)
    apprise.add(service)
    return apprise
