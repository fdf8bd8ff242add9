"""What a bundle says about itself, and where its parts lie in the archive."""

import shlex
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.catalog.source import Source

KIT = "jetson-cosmos-kit/"
WHEELS = f"{KIT}wheels/"
SCRIPTS = "webui-scripts/"
MODEL = "model/"
IMAGE = "image.tar"
RULES = "rules/"


@dataclass(frozen=True)
class BundleTarget:
    """The kind of machine that a bundle is for."""

    profile: str
    l4t: str | None
    """None for a machine that is no Jetson."""
    machine: str
    python: str

    @property
    def architecture(self) -> str:
        """As Docker names it."""
        return {"aarch64": "arm64", "x86_64": "amd64"}.get(self.machine, self.machine)

    def __str__(self) -> str:
        return f"{self.profile} on {f'L4T {self.l4t}' if self.l4t else self.machine}"


@dataclass(frozen=True)
class BundledImage:
    tag: str
    id: str
    size: int
    """Unpacked."""
    min_l4t: str
    below_l4t: str
    named: bool
    """Whether --image chose it."""


@dataclass(frozen=True)
class BundledModel:
    name: str
    source: Source | None = None
    """None for a user's own folder."""
    revision: str = ""


@dataclass(frozen=True)
class Contents:
    kit: str
    """The version that made it."""
    site: BundleTarget
    engine: str
    model: BundledModel
    image: BundledImage | None
    extras: tuple[str, ...]
    """The environments whose wheels it holds."""
    limits: dict[str, int | float | str]
    """The other choices, as `config.toml` writes them."""
    rule_variables: tuple[str, ...] | None = None
    """What its rules file needs to be set. None if it has no such file."""


def first_steps(bundle: Path) -> str:
    """The command that installs a bundle where there is no kit yet."""
    name = shlex.quote(str(bundle))
    return f"tar -xf {name} {KIT.rstrip('/')} && sh {KIT}install {name}"
