"""Usage: diffusers_pipeline.py MODEL --device DEVICE [--no-guardrails] --work FOLDER

Runs Cosmos3OmniPipeline on the folder's request.json and reference.npy, and leaves result.npz.
"""

import argparse
import ctypes
import json
import signal
from importlib import import_module
from pathlib import Path
from typing import Any

_SET_PARENT_DEATH_SIGNAL = 1
np, torch, diffusers = map(import_module, ("numpy", "torch", "diffusers"))


def load(flags: argparse.Namespace, shift: float | None) -> Any:
    pipeline = diffusers.Cosmos3OmniPipeline.from_pretrained(
        flags.model,
        dtype=torch.float32 if flags.device == "cpu" else torch.bfloat16,
        # Straight to the GPU: on a Jetson a copy on the way would count twice.
        device_map=None if flags.device == "cpu" else flags.device,
        enable_safety_checker=not flags.no_guardrails,
    )
    if shift is not None:
        scheduler = pipeline.scheduler
        changed = {"flow_shift": shift, "use_karras_sigmas": False}
        pipeline.scheduler = type(scheduler).from_config(scheduler.config, **changed)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def conditions(request: dict[str, Any], work: Path) -> dict[str, Any]:
    given: dict[str, Any] = {}
    if (work / "reference.npy").exists():
        frames = list(map(import_module("PIL.Image").fromarray, np.load(work / "reference.npy")))
        given = {"video": frames} if request["from_clip"] else {"image": frames[0]}
    if not (action := request["action"]):
        width, height = request["size"]
        return {"width": width, "height": height, "num_frames": request["frames"], **given}
    steps = torch.tensor(action["steps"], dtype=torch.float32) if action["steps"] else None
    condition = diffusers.CosmosActionCondition(
        action["mode"], action["chunk"], action["domain"], raw_actions=steps, **given
    )
    return {"action": condition}


def main() -> None:
    # Should the kit be killed, this must not keep the GPU.
    ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    parser = argparse.ArgumentParser()
    parser.add_argument("model")
    parser.add_argument("--device")
    parser.add_argument("--no-guardrails", action="store_true")
    parser.add_argument("--work", type=Path)
    flags = parser.parse_args()
    request = json.loads((flags.work / "request.json").read_text())
    given = conditions(request, flags.work)
    pipeline = load(flags, request["shift"])

    def count(_: Any, step: int, __: Any, tensors: Any) -> Any:
        print(f"step {step + 1} of {pipeline.num_timesteps}", flush=True)
        return tensors

    made = pipeline(
        prompt=request["prompt"],
        negative_prompt=request["negative_prompt"],
        fps=request["fps"],
        num_inference_steps=request["steps"],
        guidance_scale=request["guidance"],
        enable_sound=request["audio"],
        generator=torch.Generator(flags.device).manual_seed(request["seed"]),
        callback_on_step_end=count,
        **given,
    )
    result = {"video": np.stack([np.asarray(frame) for frame in made.video])}
    if made.sound is not None:
        result["sound"] = made.sound.float().cpu().numpy()
        result["sound_rate"] = np.array(pipeline.sound_tokenizer.config.sampling_rate)
    if made.action:
        result["action"] = made.action[0].float().numpy()
    np.savez(flags.work / "result.npz", **result)


if __name__ == "__main__":
    main()
