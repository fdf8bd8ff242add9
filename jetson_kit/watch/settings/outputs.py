"""The tables of the rules file that say where alerts go."""

from pathlib import Path
from typing import Annotated

from pydantic import (
    Field,
)

from jetson_kit.watch.settings.values import Names, Secret, Table, Text


class MqttSettings(Table):
    url: Secret
    home_assistant: bool = True
    ca_file: Path | None = None
    discovery_prefix: str = Field(default="homeassistant", pattern=r"^[\w-]+(/[\w-]+)*$")
    client_id: Text | None = None


class WebhookSettings(Table):
    url: Secret
    token: Text | None = Field(default=None, repr=False)
    picture: bool = False
    outages: bool = False


class NotifySettings(Table):
    urls: Annotated[Names, Field(repr=False)]
    outages: bool = False
    cleared: bool = False


class MetricsSettings(Table):
    port: int = Field(ge=1, le=65535)
    host: Text = "127.0.0.1"
