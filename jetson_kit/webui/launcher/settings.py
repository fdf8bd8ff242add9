"""What the kit tells the launcher, and the one line that it waits for."""

import json
from dataclasses import asdict, dataclass, field

READY_LINE = "jetson-cosmos: the WebUI is listening"
# glibc would give each thread a heap of its own, and keep in it every picture that it once held.
ALLOCATOR_ENV = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "262144"}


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
    room_bytes: int | None = None
    """What the server's memory plan leaves for the WebUI. None is no limit."""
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
