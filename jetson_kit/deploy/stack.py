"""What compose and Kubernetes both run: a first step, an engine, a gateway and the rules."""

import hashlib
import json
import re
from dataclasses import asdict, dataclass
from pathlib import Path

from jetson_kit.deploy.changes import Changes
from jetson_kit.deploy.watch_rules import RULES_FILE
from jetson_kit.engines.container import Container

NAME = "jetson-cosmos"
WEIGHTS = "/weights"
"""The checkpoint, read-only."""
PREPARED = "/models"
"""A volume that gets links to the checkpoint's files, beside the changed ones."""
CHANGES = "/etc/jetson-cosmos/changes.json"
RULES = "/etc/jetson-cosmos/rules"
"""The folder of the rules file."""
WATCH_HOME = "/var/lib/jetson-cosmos"
"""A volume with the history, the evidence and the alerts that wait."""
KIT_USER = 65532
KEY_VARIABLE = "JETSON_COSMOS_API_KEY"
START_ALLOWANCE_S = 30 * 60


@dataclass(frozen=True)
class GatewayOptions:
    """Where the gateway listens, and its further flags."""

    host: str
    port: int
    flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class Watch:
    """The rules that run beside the gateway."""

    files: dict[str, str]
    variables: list[str]
    devices: list[str]
    """Its USB cameras."""
    memory_bytes: int

    @property
    def digest(self) -> str:
        return _digest(json.dumps(self.files))

    def command(self, gateway_url: str) -> list[str]:
        return [NAME, "watch", "--config", f"{RULES}/{RULES_FILE}", "--url", gateway_url]


@dataclass(frozen=True)
class Stack:
    engine: Container
    gateway: GatewayOptions
    profile: str
    on_jetson: bool
    model: str
    gpus: int
    weights: Path
    """The checkpoint's folder on each board."""
    changes: Changes
    kit_image: str
    pull_kit: bool
    offline: bool
    engine_bytes: int
    gateway_bytes: int
    notes: tuple[str, ...] = ()
    """For the comment at the top."""
    watch: Watch | None = None

    @property
    def engine_image(self) -> str:
        # An image that came by `docker load` has lost its digest.
        return self.engine.image if self.offline else self.engine.pinned_image

    @property
    def profile_label(self) -> str:
        return re.sub(r"[^a-z0-9]+", "-", self.profile.lower())[:40].strip("-") or "own"

    @property
    def changes_digest(self) -> str:
        """Neither tool restarts a container because a file that it mounts has changed."""
        return _digest(self.changes.text)

    def prepare_command(self) -> list[str]:
        view = self.engine.launch.place.model_path
        home = ["--watch-home", WATCH_HOME] if self.watch else []
        return [NAME, "export", "prepare", WEIGHTS, view, CHANGES, *home]

    def gateway_command(self, host: str, port: int) -> list[str]:
        launch = self.engine.launch
        names = dict.fromkeys([launch.model_name, launch.place.model_path, self.model])
        return [
            *(NAME, "gateway", "--host", host, "--port", str(port)),
            *("--upstream", f"http://{launch.place.host}:{launch.place.port}"),
            *("--upstream-model", launch.model_name),
            *(word for name in names for word in ("--name", name)),
            *("--limits", json.dumps(asdict(launch.limits), separators=(",", ":"))),
            *(["--thinks"] if launch.thinks else []),
            *self.gateway.flags,
        ]

    @property
    def engine_health_url(self) -> str:
        launch = self.engine.launch
        return f"http://{launch.place.host}:{launch.place.port}{launch.health_path}"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def engine_port(public_port: int) -> int:
    """Below the ports that the kernel hands out, and unlike the gateway's."""
    port = 18000 + public_port % 1000
    return port + 1000 if port == public_port else port
