from importlib import import_module

from jetson_kit.catalog.load import lookup
from jetson_kit.engines.launch import Engine
from jetson_kit.planning.plan import Job

# Each is a module beside this one, with an `ENGINE`. Only the one in use is imported.
MODULES = {
    "vllm": "vllm",
    "transformers": "transformers",
    "llama.cpp": "llama_cpp",
    "edge-llm": "edge_llm",
    "nim": "nim",
    "trtllm": "trtllm",
    "vllm-omni": "vllm_omni",
    "framework": "framework",
    "diffusers": "diffusers",
}
# These are another program when they generate.
_GENERATORS = {"nim": "nim_generator", "trtllm": "trtllm_generator"}


def engine_named(name: str, task: str = "reason") -> Engine:
    module = lookup(MODULES if task == "reason" else MODULES | _GENERATORS, name, "engine")
    engine: Engine = import_module(f"jetson_kit.engines.{module}").ENGINE
    return engine


def engine_of(job: Job) -> Engine:
    return engine_named(job.engine, job.task)
