"""The tables of the rules file that say where alerts go."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from jetson_kit.watch.settings.values import Names, Period, Seconds, Secret, Table, Text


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


class MetricsSettings(Table):
    port: int = Field(ge=1, le=65535)
    host: Text = "127.0.0.1"
