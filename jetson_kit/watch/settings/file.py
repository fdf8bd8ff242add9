"""The rules file as a whole."""

from collections import Counter
from pathlib import Path

from pydantic import (
    Field,
    model_validator,
)

from jetson_kit.errors import UsageError
from jetson_kit.formats import check_version
from jetson_kit.tomlfile import did_you_mean, read_toml, validated
from jetson_kit.units import MIB
from jetson_kit.watch.settings.cameras import CameraSettings
from jetson_kit.watch.settings.history import EvidenceSettings, HistorySettings
from jetson_kit.watch.settings.journal import JournalSettings
from jetson_kit.watch.settings.outputs import (
    MetricsSettings,
    MqttSettings,
    NotifySettings,
    WebhookSettings,
)
from jetson_kit.watch.settings.rules import Rule
from jetson_kit.watch.settings.values import (
    Bytes,
    Name,
    Table,
    Text,
    require_variables,
)

FORMAT_VERSION = 1


class WatchSettings(Table):
    version: int = FORMAT_VERSION
    name: Name | None = None
    url: Text | None = None
    model: Text | None = None
    backlog: Bytes = 256 * MIB
    camera: list[CameraSettings] = Field(default=[], max_length=64)
    rule: list[Rule] = Field(default=[], max_length=64)
    mqtt: MqttSettings | None = None
    webhook: WebhookSettings | None = None
    notify: NotifySettings | None = None
    metrics: MetricsSettings | None = None
    evidence: EvidenceSettings = EvidenceSettings()
    history: HistorySettings = HistorySettings()
    journal: JournalSettings = JournalSettings()

    @model_validator(mode="after")
    def _names_agree(self) -> "WatchSettings":
        cameras = [camera.name for camera in self.camera if camera.name]
        for what, names in (("cameras", cameras), ("rules", [rule.name for rule in self.rule])):
            for name, count in Counter(names).items():
                if count > 1:
                    raise ValueError(f"two {what} are named {name}")
        for rule in self.rule:
            for name in sorted(set(rule.cameras or ()) - set(cameras)):
                raise ValueError(
                    f"rule {rule.name}: no camera is named {name}.{did_you_mean(name, cameras)}"
                )
        return self

    def require_variables(self) -> None:
        """Raises if a name has a `${VARIABLE}` that is not set."""
        for name in (self.name, *(c.name for c in self.camera), *(r.name for r in self.rule)):
            require_variables(name or "")


def read_settings(path: Path, *, complete: bool = True) -> WatchSettings:
    """Without `complete`, there may be no camera or no rule yet."""
    tables = read_toml(path)
    version = tables.get("version", FORMAT_VERSION)
    tables["version"] = check_version(version, FORMAT_VERSION, path, error=UsageError)
    for key in ("camera", "rule"):
        if isinstance(tables.get(key), dict):
            raise UsageError(f"{path} has [{key}].", next_step=f"write [[{key}]] above each {key}")
    settings = validated(WatchSettings, tables, path)
    if complete and (missing := _missing(settings)):
        raise UsageError(
            f"{path} has wrong settings.", evidence=missing, next_step=f"correct {path}"
        )
    return settings


def _missing(settings: WatchSettings) -> list[str]:
    if settings.camera and settings.journal.keep:
        return []
    if empty := [key for key in ("camera", "rule") if not getattr(settings, key)]:
        return [f"it needs at least one [[{key}]]" for key in empty]
    return [
        f"no rule covers camera {camera.name or number}"
        for number, camera in enumerate(settings.camera, 1)
        if not any(rule.covers(camera) for rule in settings.rule)
    ]
