"""The tables of the rules file that say where alerts go."""

from contextlib import suppress
from datetime import datetime, time
from pathlib import Path
from typing import Annotated

from pydantic import BeforeValidator, Field

from jetson_kit.watch.settings.values import Names, Period, Seconds, Secret, Table, Text


def _time_of_day(typed: object) -> time:
    """TOML's own `07:00:00` comes as a time, which reads the same."""
    for form in ("%H:%M", "%H:%M:%S", "%H.%M", "%I%p", "%I:%M%p"):
        with suppress(ValueError):
            return datetime.strptime(str(typed).replace(" ", ""), form).time()
    raise ValueError('write a local time of day, such as "07:00"')


class ReceiverSettings(Table):
    """An alert goes out on its score. These ask for the model's sentence too."""

    wait_for_reason: Annotated[Seconds, Field(le=60)] = 0
    follow_up: bool = False


class MqttSettings(ReceiverSettings):
    url: Secret
    home_assistant: bool = True
    ca_file: Path | None = None
    discovery_prefix: str = Field(default="homeassistant", pattern=r"^[\w-]+(/[\w-]+)*$")
    client_id: Text | None = None


class WebhookSettings(ReceiverSettings):
    url: Secret
    token: Text | None = Field(default=None, repr=False)
    picture: bool = False
    outages: bool = False
    status_every: Annotated[Period, Field(ge=1)] | None = None


class NotifySettings(ReceiverSettings):
    urls: Annotated[Names, Field(repr=False)]
    outages: bool = False
    cleared: bool = False
    digest: Annotated[time, BeforeValidator(_time_of_day)] | None = None
    """When to send the daily summary, in local time."""


class MetricsSettings(Table):
    port: int = Field(ge=1, le=65535)
    host: Text = "127.0.0.1"
