"""Checkpoints, images and machines for the engines' tests."""

import json
import shutil
import venv
from pathlib import Path

import PIL

from tests.testbed import cached, conda_program, fake_checkpoint
from tests.testbed.images import (
    RECIPES,
    ensure_image,
    import_image,
    transformers4_folder,
    vllm_prefix,
)
from tests.testbed.models import smolvlm_folder, tiny_qwen_folder
from tests.testbed.support import CACHE, locked, run_checked

_LLAMA = "llama.cpp"
# For the NIM's image, since a test machine may be unable to raise its limits.
LOW_LIMITS = {"ulimits.memlock": 65_536, "ulimits.nofile": 1024}


def with_gpus(kit, count, mib, name="GPU"):
    """A PC whose nvidia-smi lists idle GPUs."""
    folder = kit.on_board(None).folder / "bin"
    folder.mkdir(exist_ok=True)
    (folder / "nvidia-smi").write_text(
        "#!/bin/sh\n" + f"echo '{name}, {mib}, {mib - 500}'\n" * count
    )
    (folder / "nvidia-smi").chmod(0o755)
    kit.env["PATH"] = f"{folder}:{kit.env['PATH']}"
    return kit


def fake_cosmos3(folder, model_type, shape="2b", **more):
    """Sparse weights, in the subfolder where upstream keeps them."""
    fake_checkpoint(folder, shape, **more)
    config = json.loads((folder / "config.json").read_text()) | {"model_type": model_type}
    del config["quantization_config"], config["vision_config"]["temporal_patch_size"]
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "transformer").mkdir()
    (folder / "model.safetensors").rename(folder / "transformer/model.safetensors")
    return folder


def kept_environment(kit, extra):
    """Has the kit install an extra once for all runs. Returns its Python."""
    home = CACHE / f"{extra}-home"
    code = (
        "from jetson_kit.host import environments, home; "
        f"environments.ensure_environment(home.Home.current(), {extra!r}, print)"
    )
    with locked(extra):
        run_checked("python", "-c", code, env={"JETSON_COSMOS_HOME": str(home)})
    if kit:
        kit.home.mkdir(exist_ok=True)
        (kit.home / "environments").symlink_to(home / "environments")
    return home / "environments" / extra / "bin/python"


def edge_llm_over_a_stand_in(kit):
    """An environment of links to the real package, with the stand-in runtime on its path."""
    kept, own = kept_environment(None, "edge-llm").parents[1], kit.home / "environments/edge-llm"
    venv.create(own, symlinks=True)
    shutil.copy(kept / "installed.txt", own)
    (real,), (site,) = (each.glob("lib/*/site-packages") for each in (kept, own))
    for name in ("PIL", "pillow.libs"):
        (site / name).symlink_to(Path(PIL.__file__).parents[1] / name)
    folders = (real, RECIPES / "standin-edge-llm", RECIPES / "standin-engines")
    (site / "stand-in.pth").write_text("".join(f"{folder}\n" for folder in folders))


def tiny_cosmos3():
    script = RECIPES / "tiny-cosmos3/build.py"

    def build(folder):
        python = kept_environment(None, "embedded")
        run_checked(python, script, tiny_qwen_folder(), folder, env={"HF_HUB_OFFLINE": "1"})

    return cached("tiny-cosmos3", build, script)


def smolvlm_gguf():
    script = RECIPES / "smolvlm-gguf/convert"

    def convert(folder):
        env = {"PYTHONPATH": str(transformers4_folder())}
        run_checked(script, vllm_prefix() / "bin/python", smolvlm_folder(), folder, env=env)

    return cached("smolvlm-gguf", convert, script)


def llama_image(client):
    def build(tag):
        moved = {"/opt/llama": conda_program(_LLAMA, "llama-server").parents[1]}
        env, unused = {"PATH": "/opt/llama/bin:/bin"}, ["*.a", "include", "share"]
        import_image(client, tag, ["/bin/sh"], env=env, exclude=unused, moved=moved)

    return ensure_image(client, "llama", build, _LLAMA)


def engines_image(client, base):
    recipe = RECIPES / "standin-engines"

    def build(tag):
        client.images.build(path=str(recipe), buildargs={"BASE": base}, tag=tag, rm=True)

    return ensure_image(client, "standin-engines", build, recipe, base)


def list_image(kit, name, **keys):
    """Changes one of the kit's images, as a user would."""
    folder = kit.home / "profiles"
    folder.mkdir(parents=True, exist_ok=True)
    lines = [f"{key} = {json.dumps(value)}" for key, value in keys.items()]
    (folder / "own.toml").write_text("\n".join([f"[images.{name}]", *lines]))
