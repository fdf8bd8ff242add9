"""The user's side of the stored files: the settings that they wrote, and what they typed."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from PIL import Image

from tests.testbed.support import locked

IMAGE = "testbed/released:1"
MODEL_REF = "nim/nvidia/cosmos-reason2-2b:1208-fp8-static-kv8"
PROGRAM = "/usr/local/bin/jetson-cosmos"
DEAD_WEBHOOK = "http://127.0.0.1:1/alerts"
OWN_FLAG = ["--", "--no-enforce-eager"]
KERNEL_FAULT = "RuntimeError: CUDA error: an illegal memory access was encountered"
BENCHMARK = ["bench", "--workload", "text,image", "--requests", 2, "--output-tokens", 4]
BENCHMARK += ["--picture-size", "64x64", "--out", "benchmark"]

_SETTINGS = """\
version = 1
max-image-pixels = 200704
reserve = "200M"

[serve]
hang_timeout = 300

[webui]
port = 8095

[ask]
max_tokens = 33
"""
_PROFILE = f"""\
version = 1

[profiles.super-nano]
max_model_len = 1536

[images.ours]
tag = "{IMAGE}"
runs_on = ["tegra234"]
min_l4t = "36"
below_l4t = "37"
disk_gb = 1

[models.our-model]
like = "cosmos-reason2-2b"
origin = "hub"
ref = "acme/our-model"

[paths.our-model-on-vllm]
engine = "vllm"
models = ["our-model"]
level = "ran"
evidence = "It ran in our warehouse"
"""
_RULES = """\
version = 1
name = "warehouse"

[[camera]]
name = "gate"
source = "gate.mp4"
region = [0, 0, 1, 1]
ignore = [[0, 0, 0.3, 0.08]]
heartbeat = "5m"
sensitivity = 2

[[rule]]
name = "visitor"
alert = "Is anybody there?"
cameras = ["gate"]
debounce = 1
cooldown = 60

[[rule]]
name = "helmet"
alert = "Is anybody without a helmet?"
region = [0.25, 0.2, 1, 1]
think = false

[webhook]
url = "${WEBHOOK_URL}"
token = "${WEBHOOK_TOKEN}"

[evidence]
max_size = "2G"
"""


def write_settings(kit):
    (kit.home / "profiles").mkdir(parents=True)
    (kit.home / "config.toml").write_text(_SETTINGS)
    (kit.home / "profiles/site.toml").write_text(_PROFILE)
    (kit.folder / "watch.toml").write_text(_RULES)


@contextmanager
def batch_of(*colours):
    """A batch knows its pictures by path and content, so both are the same on every machine."""
    folder = Path("/tmp/jetson-cosmos-released-batch")
    with locked(folder.name):
        folder.mkdir(exist_ok=True)
        try:
            for colour in colours:
                Image.new("RGB", (32, 32), colour).save(folder / f"{colour}.bmp")
            yield ["ask", "What colour?", folder, "--output", "answers.jsonl"]
        finally:
            shutil.rmtree(folder)
