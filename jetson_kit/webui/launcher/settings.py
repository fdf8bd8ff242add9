"""What the kit tells the launcher, and the one line that it waits for."""

import json
from dataclasses import asdict, dataclass, field

READY_LINE = "jetson-cosmos: the WebUI is listening"


@dataclass(frozen=True)
class Settings:
    host: str
    port: int
    api_base: str
    models: list[str]
    prompt: str
    max_tokens: int
    frame_interval: int
    max_image_pixels: int
    scripts: dict[str, str] = field(default_factory=dict, repr=False)
    """The text of each of the page's scripts that is at hand, by npm package."""
    api_key: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)
    tls_pem: str | None = field(default=None, repr=False)

    def to_line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    @classmethod
    def from_line(cls, line: bytes) -> "Settings":
        return cls(**json.loads(line))
