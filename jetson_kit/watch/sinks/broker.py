"""A connection to an MQTT broker, whose calls return only when the broker has answered."""

import hashlib
import queue
import ssl
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from jetson_kit.errors import UsageError
from jetson_kit.host.home import Home
from jetson_kit.media.addresses import Address
from jetson_kit.watch.sinks.failures import Failure, Undelivered

_REPLY_S = 10
_KEEPALIVE_S = 20
# A cloned SD card has the same machine id, but each Jetson module has its own serial number.
_IDENTITY_FILES = ("/proc/device-tree/serial-number", "/etc/machine-id")


def board_id(home: Home, files: Sequence[str | Path] = _IDENTITY_FILES) -> str:
    """The same at every start, and different on each board. It reveals neither file."""
    digest = hashlib.sha256(bytes(home.state))
    for path in files:
        with suppress(OSError):
            digest.update(Path(path).read_bytes())
    return digest.hexdigest()[:8]


class BrokerConnection:
    """Each connection has a new client: the outbox does the resending, not paho's memory."""

    def __init__(self, address: Address, ca_file: Path | None) -> None:
        if ca_file and address.scheme != "mqtts":
            raise UsageError("ca_file is set, but the broker has no TLS.", next_step="use mqtts://")
        self._address = address
        self._tls = _tls(ca_file) if address.scheme == "mqtts" else None
        self._client: Client | None = None

    @property
    def is_open(self) -> bool:
        return bool(self._client and self._client.is_connected())

    def open(self, client_id: str, will: tuple[str, str] | None = None) -> None:
        self.close()
        client = Client(CallbackAPIVersion.VERSION2, client_id, reconnect_on_failure=False)
        self._client = client
        if will:
            client.will_set(*will, qos=1, retain=True)
        if credentials := self._address.credentials:
            client.username_pw_set(*credentials)
        if self._tls:
            client.tls_set_context(self._tls)
        replies: queue.SimpleQueue[ReasonCode] = queue.SimpleQueue()
        client.on_connect = lambda _client, _data, _flags, reason, _more: replies.put(reason)
        port = self._address.port or (8883 if self._tls else 1883)
        try:
            client.connect(self._address.host.strip("[]"), port, _KEEPALIVE_S)
            client.loop_start()
            reply = replies.get(timeout=_REPLY_S)
        except (OSError, ValueError) as error:
            raise Undelivered(getattr(error, "strerror", None) or str(error)) from None
        except queue.Empty:
            raise Undelivered("the broker does not answer") from None
        if reply in ("Not authorized", "Bad user name or password"):
            raise Undelivered(f"it refuses the login ({reply})", Failure.REFUSED)
        if reply.is_failure:
            raise Undelivered(str(reply), Failure.BUSY)

    def subscribe(self, filters: Sequence[str], receive: Callable[[MQTTMessage], None]) -> None:
        """`receive` is called from paho's thread."""
        if client := self._client:
            client.on_message = lambda _client, _data, message: receive(message)
            client.subscribe([(each, 0) for each in filters])

    def unsubscribe(self, filters: Sequence[str]) -> None:
        if self._client:
            self._client.unsubscribe(list(filters))

    def publish(
        self,
        topic: str,
        payload: str | bytes,
        *,
        retain: bool = False,
        if_lost: Failure = Failure.UNREACHABLE,
    ) -> None:
        """A broker refuses a message by closing the connection. `if_lost` says what that means."""
        deadline = time.monotonic() + _REPLY_S
        was_open = self.is_open
        if client := self._client:
            receipt = client.publish(topic, payload, qos=1, retain=retain)
            # paho's receipts raise this once the connection has gone.
            with suppress(RuntimeError):
                while client.is_connected() and time.monotonic() < deadline:
                    receipt.wait_for_publish(0.2)
                    if receipt.is_published():
                        return
        self.close()
        raise Undelivered("the connection was lost", if_lost if was_open else Failure.UNREACHABLE)

    def close(self) -> None:
        if self._client:
            self._client.disconnect()
            self._client.loop_stop()
        self._client = None


def _tls(ca_file: Path | None) -> ssl.SSLContext:
    try:
        return ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise UsageError(
            f"Cannot use {ca_file}: {error.strerror}.",
            next_step="set ca_file to the PEM certificate that signed the broker's",
        ) from error
