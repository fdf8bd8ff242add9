"""Bare vLLM in a container, with nothing of the kit in front of it."""

import json
import tempfile
from collections.abc import Callable
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import httpx

from tests.testbed.dockerd import Dockerd
from tests.testbed.support import answers, free_port, wait_until

# The images have no compiler, so this lets a vLLM that is not eager start in them.
NEVER_COMPILE = {"VLLM_USE_AOT_COMPILE": "0", "TORCHDYNAMO_DISABLE": "1"}
# Without the kit, nothing else keeps vLLM on loopback.
BARE_ENV = {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "HF_HUB_OFFLINE": "1",
    **NEVER_COMPILE,
}
SMOLVLM_FLAGS = [
    *("--max-model-len", "2048", "--max-num-seqs", "4", "--enforce-eager"),
    *("--mm-processor-cache-gb", "0"),
]
SMOLVLM_OVERLAYS = {"preprocessor_config.json": {"size": {"longest_edge": 1024}}}
NANO_FLAGS = [
    *("--max-model-len", "2048", "--max-num-batched-tokens", "2048", "--max-num-seqs", "1"),
    *("--enforce-eager", "--enable-chunked-prefill", "--mm-processor-cache-gb", "0"),
    *("--limit-mm-per-prompt", '{"image":1,"video":1}'),
    *("--media-io-kwargs", '{"video":{"num_frames":-1,"video_backend":"opencv"}}'),
    "--structured-outputs-config",
    '{"backend":"guidance","disable_additional_properties":true,"disable_any_whitespace":true}',
    *("--enable-auto-tool-choice", "--tool-call-parser", "hermes"),
]
NANO_OVERLAYS = {
    "preprocessor_config.json": {"size": {"longest_edge": 307200}},
    "video_preprocessor_config.json": {"size": {"longest_edge": 614400}},
}


@dataclass(frozen=True)
class Engine:
    url: str
    model: str
    max_model_len: int
    model_dir: Path
    logs: Callable[[], str]
    container: object = None


def overlaid(file, changes):
    """The text of a JSON file with some keys changed."""
    return json.dumps(_merged(json.loads(Path(file).read_text()), changes))


def _merged(original, changes):
    if not (isinstance(original, dict) and isinstance(changes, dict)):
        return changes
    return original | {key: _merged(original.get(key), value) for key, value in changes.items()}


@contextmanager
def real_vllm(image, model_dir, flags=(), overlays=None, name="test-model", **container_options):
    """Serve a model folder on the shared Docker engine, and give an Engine once it is healthy.

    `overlays` maps the name of a JSON file of the model to the keys to change in a mounted copy.
    """
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    with (
        tempfile.TemporaryDirectory() as scratch,
        closing(Dockerd.shared().start().client()) as client,
    ):
        volumes = [f"{model_dir}:/model:ro"]
        for file, changes in (overlays or {}).items():
            Path(scratch, file).write_text(overlaid(Path(model_dir, file), changes))
            volumes.append(f"{scratch}/{file}:/model/{file}:ro")
        address = ["--host", "127.0.0.1", "--port", str(port)]
        container = client.containers.create(
            image,
            ["serve", "/model", *address, "--served-model-name", name, *flags],
            entrypoint="vllm",
            network_mode="host",
            shm_size="1g",
            volumes=volumes,
            environment={**BARE_ENV, **container_options.pop("environment", {})},
            **container_options,
        )

        def logs():
            return container.logs().decode(errors="replace")

        def healthy():
            container.reload()
            if container.status != "running":
                raise RuntimeError(f"vLLM ended:\n{logs()[-20000:]}")
            return answers(f"{url}/health")

        try:
            container.start()
            wait_until(healthy, 600, "vLLM to start")
            served = httpx.get(f"{url}/v1/models", trust_env=False, timeout=60).json()["data"][0]
            yield Engine(url, name, served["max_model_len"], Path(model_dir), logs, container)
        finally:
            container.remove(force=True)
