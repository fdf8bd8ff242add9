"""One recipient of an Apprise URL, and the true cause when a message to it fails.

Apprise reports one yes or no for a whole URL, and its log can hold the URL's secrets. So each
recipient gets a service of its own, and a failure is read from the receiver's own reply.
"""

import logging
import re
from collections.abc import Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

import requests

from jetson_kit.errors import HostError, UsageError
from jetson_kit.watch.sinks.base import Destination
from jetson_kit.watch.sinks.failures import Failure, Undelivered, http_failure

_Exchange = requests.Response | requests.RequestException
_exchanges: ContextVar[list[_Exchange] | None] = ContextVar("exchanges", default=None)

# Telegram answers 400 to a wrong chat, Slack answers 200 to anything, and ntfy has its own codes.
_REPLIES = {
    "blocked by the user": (Failure.REFUSED, "the recipient has blocked the bot"),
    "upgraded to a supergroup": (Failure.REFUSED, "the group is a supergroup now, with a new id"),
    "chat not found|channel_not_found|is_archived": (Failure.REFUSED, "there is no such chat"),
    "bot was kicked|not_in_channel": (Failure.REFUSED, "the bot is not in that chat"),
    "invalid_auth|not_authed|token_(revoked|expired)": (Failure.REFUSED, "it refuses the login"),
    "missing_scope": (Failure.REFUSED, "the bot lacks a permission"),
    r"\b42908\b": (Failure.LIMITED, "the day's quota of messages is spent"),
    r"\b(40014|42905)\b": (Failure.REJECTED, "it takes no attachments, or no more today"),
}
_SMTP_REPLY = re.compile(r"Socket Exception: .*?\((\d{3}), b?['\"]")
_SMTP_CODES = {
    "53.": (Failure.REFUSED, "it refuses the login"),
    "55[013]": (Failure.REFUSED, "it refuses the address"),
    "5..": (Failure.REJECTED, "it rejects the message"),
    "...": (Failure.BUSY, "it is not available"),
}


class Target:
    def __init__(self, service: Any, destination: Destination) -> None:
        from apprise import Apprise

        self.service_name, self.destination = str(service.service_name), destination
        self._service, self._apprise = service, Apprise(asset=service.asset)
        self._apprise.add(service)

    def notify(self, title: str, body: str, kind: str, jpeg: bytes | None) -> str | None:
        """Gives what went wrong after the text had arrived, since another try would repeat it."""
        from apprise.attachment.memory import AttachMemory

        attachment: Any = AttachMemory
        attach = attachment(content=jpeg, name="alert.jpg", mimetype="image/jpeg") if jpeg else None
        exchanges: list[_Exchange] = []
        arrived: list[bool] = []
        # Services call this for each piece that arrives. One that is `per_message` is an icon.
        self._service.mark_delivered = lambda _, per_message=False: arrived.append(not per_message)
        listening = _exchanges.set(exchanges)
        try:
            # As text, the model's words are escaped for services that take HTML or Markdown.
            result = self._apprise.notify(
                body, title, kind, body_format="text", attach=attach, log_level=logging.DEBUG
            )
        finally:
            _exchanges.reset(listening)
        with result:
            if result:
                return None
            log = "\n".join(entry.message for entry in result.logs())
        if re.search(r"^SMTP recipient .* was refused", log, re.MULTILINE):
            return "the mail server refuses one of its addresses"
        failure = _web_failure(exchanges[-1]) if exchanges else _other_failure(log)
        if any(arrived):
            return str(failure)
        raise failure


def targets_of(url: str, number: int) -> list[Target]:
    try:
        from apprise import Apprise, AppriseAsset
        from apprise.plugins import url_to_dict
    except ImportError:
        raise HostError(
            "Notifications need Apprise, which is not installed.",
            next_step="pip install '.[notify]' in the folder of jetson-cosmos",
        ) from None
    # A mail server's reply is logged only at this level, beside secrets that nobody may see.
    logging.getLogger("apprise").setLevel(logging.DEBUG)
    logging.getLogger("apprise").propagate = False
    _listen_to_requests()
    asset = AppriseAsset(
        app_id="jetson-cosmos",
        app_desc="jetson-cosmos",
        # Otherwise each message would make the phone fetch Apprise's logo.
        image_url_mask="",
        image_url_logo="",
        async_mode=False,
        # With a limit, Apprise would report a failure and go on sending in another thread.
        service_timeout=0,
    )
    whole: Any = Apprise.instantiate(url, asset=asset)
    if whole is None:
        raise UsageError(
            f"Notify URL {number} is not an address that Apprise knows.",
            next_step="write it as ntfy://TOPIC, tgram://BOT_TOKEN/CHAT_ID or mailtos://USER:PASSWORD@HOST",
            alternatives=["for an HTTP receiver of your own, use --webhook"],
        )
    parse: Any = url_to_dict
    # Apprise's own spelling has one recipient in each entry of `targets`.
    spelled = parse(whole.url())
    recipients = [str(each) for each in (spelled or {}).get("targets") or ()]
    fields = parse(url)
    server = f"{whole.service_name} {fields.get('host')}:{fields.get('port')}"
    if len(whole) > 1 and len(recipients) > 1:
        services = [Apprise.instantiate(fields | {"targets": [r]}, asset) for r in recipients]
        if all(each is not None and len(each) < len(whole) for each in services):
            return list(_parts(url, server, dict(zip(recipients, services, strict=True))))
    recipient = ",".join(recipients) or fields.get("fullpath") or fields.get("user") or server
    return [Target(whole, Destination(url, server, f"{whole.service_name} {recipient}"))]


def _parts(url: str, server: str, services: dict[str, Any]) -> Iterator[Target]:
    for recipient, service in services.items():
        named = f"{service.service_name} {recipient}"
        yield Target(service, Destination(f"{url} {recipient}", server, named, part_of=url))


@cache
def _listen_to_requests() -> None:
    """Apprise has no way to show a reply. Outside `Target.notify`, requests works as before."""
    send = requests.Session.send

    def send_and_record(*args: Any, **options: Any) -> requests.Response:
        if (exchanges := _exchanges.get()) is None:
            return send(*args, **options)
        try:
            exchanges.append(response := send(*args, **options))
        except requests.RequestException as error:
            exchanges.append(error)
            raise
        if response.status_code == 429:
            # Some services would sleep through the wait, where no status and no stop sees it.
            raise requests.RequestException
        return response

    requests.Session.send = send_and_record  # type: ignore[method-assign]


def _web_failure(exchange: _Exchange) -> Undelivered:
    if isinstance(exchange, requests.exceptions.SSLError):
        return Undelivered("its TLS certificate is not trusted, or the board's clock is wrong")
    if isinstance(exchange, requests.RequestException):
        if isinstance(exchange, requests.ReadTimeout) or "Connection aborted" in str(exchange):
            return Undelivered("it does not answer", Failure.UNCONFIRMED)
        return Undelivered("cannot connect")
    status = exchange.status_code
    general = http_failure(status, exchange.headers)
    for pattern, (kind, cause) in _REPLIES.items():
        if re.search(pattern, exchange.text[:2000]):
            return Undelivered(
                f"{cause} (HTTP {status})", kind, retry_after_s=general.retry_after_s
            )
    if status < 300:
        return Undelivered(f"its reply reports an error (HTTP {status})", Failure.UNCONFIRMED)
    return general


def _other_failure(log: str) -> Undelivered:
    if reply := _SMTP_REPLY.search(log):
        kind, cause = next(each for codes, each in _SMTP_CODES.items() if re.match(codes, reply[1]))
        return Undelivered(f"{cause} (SMTP {reply[1]})", kind)
    if "Socket Exception: Connection unexpectedly closed" in log:
        return Undelivered("it does not answer", Failure.UNCONFIRMED)
    if "Socket Exception:" in log:
        return Undelivered("cannot connect")
    return Undelivered("it is unreachable, or refuses the message", Failure.BUSY)
