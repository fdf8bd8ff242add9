"""What to watch, as the rules file and the flags describe it."""

from jetson_kit.watch.settings.cameras import CameraSettings
from jetson_kit.watch.settings.file import WatchSettings, read_settings
from jetson_kit.watch.settings.rules import Rule

__all__ = ["CameraSettings", "Rule", "WatchSettings", "read_settings"]
