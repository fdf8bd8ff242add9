"""The real models that the tests serve. The folders are shared: never write into them."""

from tests.testbed.images import RECIPES, transformers4_folder, vllm_prefix
from tests.testbed.support import cached, program, run_checked

SMOLVLM = "HuggingFaceTB/SmolVLM-256M-Instruct"
SMOLVLM_500M = "HuggingFaceTB/SmolVLM-500M-Instruct"
SMOLVLM_VIDEO = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"


def smolvlm_folder(model=SMOLVLM):
    def download(folder):
        run_checked(program("hf"), "download", model, "--exclude=onnx/*", "--local-dir", folder)

    return cached("smolvlm", download, model)


def tiny_qwen_folder():
    script = RECIPES / "tiny-qwen/build.py"

    def build(folder):
        env = {"PYTHONPATH": str(transformers4_folder()), "HF_HUB_OFFLINE": "1"}
        run_checked(vllm_prefix() / "bin/python", script, smolvlm_folder(), folder, env=env)

    return cached("tiny-qwen", build, script)
