"""Usage: edge_llm.py tensorrt-edgellm-serve MODEL FLAGS...

Runs Edge-LLM 0.11.0's own command, with JetPack's TensorRT, a key that stays out of the process
list, and the penalties that it would refuse set to zero.
"""

import os
import sys
from importlib import import_module, metadata
from typing import Any

_PENALTIES = {"presence_penalty": 0.0, "frequency_penalty": 0.0}


def ignore_penalties() -> None:
    """NVIDIA's own sampling for Cosmos sets one, so clients send it."""
    handler = import_module("experimental.server.api.serving_chat").OpenAIServingChat
    prepare = handler.prepare_request

    def prepare_request(self: Any, request: Any) -> Any:
        return prepare(self, request.model_copy(update=_PENALTIES))

    handler.prepare_request = prepare_request


def main() -> None:
    # JetPack installs TensorRT's bindings here, which a virtual environment does not see.
    sys.path.append("/usr/lib/python{}.{}/dist-packages".format(*sys.version_info))
    sys.argv.pop(0)
    if key := os.environ.pop("EDGELLM_API_KEY", None):
        sys.argv.append(f"--api-key={key}")
    ignore_penalties()
    (command,) = metadata.entry_points(group="console_scripts", name=sys.argv[0])
    command.load()()


if __name__ == "__main__":
    main()
