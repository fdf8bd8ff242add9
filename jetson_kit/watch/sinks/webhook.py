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
    Destination,
    Document,
    QueuedEvent,
    Sink,
)
from jetson_kit.watch.sinks.failures import Failure, Undelivered, http_failure

# Many receivers answer a HEAD with 403, 404, 405 or 501 although a POST would work.
_FAILS_A_POST_TOO = (301, 302, 307, 308, 401, 502, 503, 504)


class Webhook(Sink):
    def __init__(self, settings: WebhookSettings) -> None:
        address = output_address(settings.url, "webhook", ("http", "https"))
        # A webhook's path is often its secret.
        self.name, self.settings = address.origin, settings
        self.destination = Destination(address.shown, address.origin, address.rest.lstrip("/"))
        self.events = ALERT_EVENTS + (OUTAGE_EVENTS if settings.outages else ())
        self.takes_pictures = settings.picture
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
        jpeg = event.read_picture()
        picture = {"picture_base64": base64.b64encode(jpeg).decode()} if jpeg else {}
        self._post(event.alert | picture)

    def takes_check(self, check: Document) -> bool:
        return "alert" not in check

    def send_check(self, check: Document) -> None:
        self._post(check)

    def probe(self) -> str:
        # A POST could set off an alarm.
        if (status := self._request("HEAD").status_code) in _FAILS_A_POST_TOO:
            raise http_failure(status, {})
        return f"it answered a HEAD request with HTTP {status}; nothing was posted"

    def close(self) -> None:
        self._http.close()

    def _post(self, document: Document) -> None:
        response = self._request("POST", json.dumps(document))
        if not response.is_success:
            raise http_failure(response.status_code, response.headers)

    def _request(self, method: str, body: str | None = None) -> httpx.Response:
        try:
            with self._http.stream(method, self._url, content=body) as response:
                return response
        except httpx.ConnectError as error:
            # Unlike other errors, this one never quotes the URL.
            raise Undelivered(f"cannot connect ({error})") from None
        except (httpx.ConnectTimeout, httpx.ProxyError, UnicodeError) as error:
            raise Undelivered(f"cannot connect ({type(error).__name__})") from None
        except httpx.HTTPError as error:
            cause = f"it does not answer ({type(error).__name__})"
            raise Undelivered(cause, Failure.UNCONFIRMED) from None


def _bearer(typed: str | None) -> dict[str, str]:
    token = expand(typed or "").strip()
    if not (token.isascii() and token.isprintable()):
        raise UsageError(
            "The webhook's token has characters that an HTTP header cannot carry.",
            next_step="choose a token of ASCII letters, digits and punctuation",
        )
    return {"Authorization": f"Bearer {token}"} if token else {}
