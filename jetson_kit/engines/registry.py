from importlib import import_module

from jetson_kit.catalog.load import lookup
from jetson_kit.engines.launch import Engine

# Each is a module beside this one, with an `ENGINE`. Only the one in use is imported.
MODULES = {
    "vllm": "vllm",
    "transformers": "transformers",
    "llama.cpp": "llama_cpp",
    "edge-llm": "edge_llm",
    "nim": "nim",
    "trtllm": "trtllm",
}


def engine_named(name: str) -> Engine:
    engine: Engine = import_module(f"jetson_kit.engines.{lookup(MODULES, name, 'engine')}").ENGINE
    return engine
