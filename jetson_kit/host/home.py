"""Where the kit keeps its files."""

import os
from dataclasses import dataclass
from pathlib import Path

APP_NAME = "jetson-cosmos"


@dataclass(frozen=True)
class Home:
    config: Path
    """Settings, keys and the user's own profiles."""
    data: Path
    """Checkpoints and installed environments."""
    state: Path
    """Locks, logs and learned plans."""

    @classmethod
    def under(cls, folder: Path) -> "Home":
        return cls(config=folder, data=folder, state=folder / "state")

    @classmethod
    def current(cls) -> "Home":
        if folder := os.environ.get("JETSON_COSMOS_HOME"):
            return cls.under(Path(folder).expanduser().absolute())
        from platformdirs import PlatformDirs

        xdg = PlatformDirs(APP_NAME)
        return cls(config=xdg.user_config_path, data=xdg.user_data_path, state=xdg.user_state_path)

    @property
    def models(self) -> Path:
        return self.data / "models"

    @property
    def environments(self) -> Path:
        return self.data / "environments"

    @property
    def inbox(self) -> Path:
        """The files of requests under way, for an engine that takes only paths."""
        return self.state / "inbox"
