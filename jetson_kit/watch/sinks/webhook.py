"""Alerts and captions as HTTP POSTs."""

import base64
import json

import httpx

from jetson_kit.errors import UsageError
from jetson_kit.host.network import is_loopback
from jetson_kit.media.addresses import expand
from jetson_kit.watch.settings.outputs import WebhookSettings
from jetson_kit.watch.sinks.addresses import output_address
from jetson_kit.watch.sinks.base import (
    ALERT_EVENTS,
    OUTAGE_EVENTS,
    Document,
    QueuedEvent,
    Rejected,
    Sink,
    Undelivered,
)

# These blame the message. Any other status may pass, or be cured at the receiver.
_NEVER_ACCEPTED = (400, 413, 422)
# Many receivers answer a HEAD with 403, 404, 405 or 501 although a POST would work.
_FAILS_A_POST_TOO = (301, 302, 307, 308, 401, 502, 503, 504)


class Webhook(Sink):
    def __init__(self, settings: WebhookSettings) -> None:
        address = output_address(settings.url, "webhook", ("http", "https"))
        # A webhook's path is often its secret.
        self.name, self.destination = address.origin, address.shown
        self.events = ALERT_EVENTS + (OUTAGE_EVENTS if settings.outages else ())
        self._with_picture = settings.picture
        try:
            self._url = httpx.URL(address.origin + address.rest)
            self._http = httpx.Client(
                auth=address.credentials,
                headers={"Content-Type": "application/json", **_bearer(settings.token)},
                timeout=10,
                trust_env=not is_loopback(address.host),
            )
        except (httpx.InvalidURL, ImportError, ValueError):
            raise UsageError(
                "The webhook's URL, or the proxy in HTTP_PROXY or HTTPS_PROXY, cannot be used.",
                next_step="write them as https://HOST/PATH and http://PROXY:PORT",
            ) from None

    def send_event(self, event: QueuedEvent) -> None:
        if self._with_picture and (jpeg := event.read_picture()):
            try:
                self._post(event.alert | {"picture_base64": base64.b64encode(jpeg).decode()})
                return
            except Rejected:
                pass  # The picture may be too large. The alert matters more.
        self._post(event.alert)

    def takes_check(self, check: Document) -> bool:
        return "alert" not in check

    def send_check(self, check: Document) -> None:
        self._post(check)

    def probe(self) -> str:
        # A POST could set off an alarm.
        if (status := self._request("HEAD")) in _FAILS_A_POST_TOO:
            raise Undelivered(f"HTTP {status}")
        return f"it answered a HEAD request with HTTP {status}; nothing was posted"

    def close(self) -> None:
        self._http.close()

    def _post(self, document: Document) -> None:
        if (status := self._request("POST", json.dumps(document))) >= 300:
            raise (Rejected if status in _NEVER_ACCEPTED else Undelivered)(f"HTTP {status}")

    def _request(self, method: str, body: str | None = None) -> int:
        try:
            with self._http.stream(method, self._url, content=body) as response:
                return response.status_code
        except httpx.ConnectError as error:
            # Unlike other errors, this one never quotes the URL.
            raise Undelivered(f"cannot connect ({error})") from None
        except (httpx.HTTPError, UnicodeError) as error:
            raise Undelivered(type(error).__name__) from None


def _bearer(typed: str | None) -> dict[str, str]:
    token = expand(typed or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UsageError(
            "The webhook's token has characters that an HTTP header cannot carry.",
            next_step="choose a token of ASCII letters, digits and punctuation",
        )
    return {"Authorization": f"Bearer {token}"} if token else {}
