"""Checkpoints, images and environments for the generators' tests."""

import json
import sysconfig
import venv

import numpy as np
from PIL import Image

from jetson_kit.host import environments
from jetson_kit.media.encoding import encode_video
from tests.engines.parts import fake_cosmos3, kept_environment
from tests.testbed import cached
from tests.testbed.images import RECIPES, ensure_image, import_image
from tests.testbed.models import tiny_qwen_folder
from tests.testbed.programs import python_of
from tests.testbed.support import program, run_checked

STAND_INS = RECIPES / "standin-generators"
_ENV = {
    "PATH": "/opt/python/bin:/usr/bin:/bin",
    "PYTHONPATH": "/opt/site",
    "LD_LIBRARY_PATH": "/opt/python/lib",
}
_UNUSED = ["*.a", "*.jar", "include", "share"]


def _install(python, target, *arguments):
    uv = [program("uv"), "pip", "install", "--no-config", "--python", python]
    run_checked(*uv, "--target", target, *arguments)


def stand_in_python():
    """The stand-ins' interpreter, and the folder of their packages."""
    python, lists = python_of("3.12"), [STAND_INS / "requirements.txt", STAND_INS / "upstream.txt"]

    def install(site):
        _install(python, site, "--compile-bytecode", "-r", lists[0])
        # Their own requirements are PyTorch and vLLM.
        _install(python, site, "--no-deps", "-r", lists[1])

    return python, cached("generator-packages", install, *lists)


def generators_image(client):
    python, site = stand_in_python()

    def build_base(tag):
        tools = ["/bin/sh", "/usr/bin/env", program("bash")]
        tools.append(f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/libstdc++.so.6")
        moved = {"/opt/python": python.parents[1], "/opt/site": site}
        import_image(client, tag, tools, env=_ENV, exclude=_UNUSED, moved=moved)

    def build(tag):
        base = ensure_image(client, "generator-packages", build_base, site.name, _ENV, "libstdc++")
        client.images.build(path=str(STAND_INS), buildargs={"BASE": base}, tag=tag, rm=True)

    sources = sorted(path for path in STAND_INS.rglob("*") if "__pycache__" not in path.parts)
    return ensure_image(client, "standin-generators", build, site.name, _ENV, *sources)


def fake_generator(folder, model_type="cosmos3_omni", weight_bytes=10**8, prompt="A bar moves."):
    fake_cosmos3(folder, model_type, weight_bytes=weight_bytes)
    (folder / "model_index.json").write_text('{"_class_name": "Cosmos3OmniDiffusersPipeline"}')
    (folder / "assets").mkdir()
    for name, text in (("example_t2v_prompt", prompt), ("negative_prompt", "Nothing else.")):
        (folder / f"assets/{name}.json").write_text(json.dumps({"caption": text}))
    return folder


def real_diffusers(kit=None):
    """Diffusers beside the embedded engine's PyTorch, where the kit looks for its environment."""
    embedded = kept_environment(None, "embedded")
    wanted = environments.requirements_of("diffusers")
    packages = [each for each in wanted if each.startswith(("diffusers", "transformers"))]
    added = cached("diffusers", lambda site: _install(embedded, site, *packages), *packages)
    if kit:
        own = kit.home / "environments/diffusers"
        venv.create(own, symlinks=True)
        (own / "installed.txt").write_text(environments._receipt("diffusers"))
        (site,), (kept,) = (each.glob("lib/*/site-packages") for each in (own, embedded.parents[1]))
        (site / "kept.pth").write_text(f"{added}\n{kept}\n")
    return embedded, added


def tiny_pipeline():
    script = RECIPES / "tiny-cosmos3-pipeline/build.py"

    def build(folder):
        python, added = real_diffusers()
        env = {"HF_HUB_OFFLINE": "1", "PYTHONPATH": str(added)}
        run_checked(python, script, tiny_qwen_folder(), folder, env=env)

    return cached("tiny-cosmos3-pipeline", build, script)


def write_inputs(folder):
    """A picture, a clip and 4 actions of a car."""
    picture = Image.radial_gradient("L").resize((96, 64)).convert("RGB")
    picture.save(folder / "start.jpg")
    frames = np.stack([np.roll(np.asarray(picture), 4 * n, axis=1) for n in range(25)])
    (folder / "start.mp4").write_bytes(encode_video(frames, 24))
    (folder / "steps.json").write_text(json.dumps([[0.1] * 9] * 4))
