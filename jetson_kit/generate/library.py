"""One request through Diffusers, in a process and an environment of its own."""

import io
import json
import re
import subprocess
import tempfile
from collections import deque
from dataclasses import asdict, replace
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from jetson_kit.diagnose.conclusion import diagnose
from jetson_kit.engines.generators.base import generator_of
from jetson_kit.engines.generators.request import GenerationRequest, GenerationResult, Upload
from jetson_kit.errors import EngineError, KitError, NotEnoughMemoryError
from jetson_kit.events import Emit, Note, Progress, WarningEvent, ignore
from jetson_kit.generate.defaults import FPS, completed
from jetson_kit.host.engine_process import inherited_environment
from jetson_kit.host.environments import ensure_environment
from jetson_kit.host.home import Home
from jetson_kit.media.encoding import encode_video
from jetson_kit.media.frames import quarter_turns, upright
from jetson_kit.media.video import open_video
from jetson_kit.planning.budget import first_plan
from jetson_kit.planning.plan import Choices, Job
from jetson_kit.prepare import jobs
from jetson_kit.prepare.launches import launch_of
from jetson_kit.prepare.plans import memory_now, warnings_of
from jetson_kit.prepare.setup import ensure_ready

_STEP = re.compile(r"step (\d+) of (\d+)")
# The pipeline continues a clip from its first two latent frames.
_CONDITIONING_FRAMES = 5


def by_diffusers(
    home: Home, request: GenerationRequest, choices: Choices, emit: Emit
) -> tuple[str, GenerationRequest, GenerationResult]:
    job = jobs.make_job(home, replace(choices, task="generate"))
    _completed(request, job, ignore)
    job = ensure_ready(home, job, emit).job
    request = _completed(request, job, emit)
    # A server of ours keeps its memory meanwhile.
    plan = first_plan(job, memory_now(job))
    for caution in warnings_of(plan):
        emit(WarningEvent(caution))
    launch = launch_of(home, plan)
    python = ensure_environment(home, "diffusers", emit, offline=True)
    argv = [str(python), *launch.command[1:]]
    inherited = inherited_environment(with_hub_token=True)
    emit(Note(f"Loading {job.checkpoint.name} for {request.mode}, with the seed {request.seed}"))
    with tempfile.TemporaryDirectory(prefix="jetson-cosmos-") as work:
        _write_request(Path(work), request)
        _run([*argv, "--work", work], {**inherited, **launch.env}, emit)
        with np.load(Path(work, "result.npz")) as result:
            return job.checkpoint.name, request, _made(request, result)


def _completed(request: GenerationRequest, job: Job, emit: Emit) -> GenerationRequest:
    return completed(request, generator_of(job.checkpoint), job.checkpoint.name, job.engine, emit)


def _write_request(work: Path, request: GenerationRequest) -> None:
    fields = asdict(replace(request, reference=None, fps=request.fps or FPS))
    fields |= {
        "frames": request.frames or 1,
        "from_clip": request.reference and request.reference.is_clip,
    }
    (work / "request.json").write_text(json.dumps(fields))
    if request.reference:
        count = request.action.chunk + 1 if request.action else _CONDITIONING_FRAMES
        np.save(work / "reference.npy", np.stack(_frames(request.reference, count)))


def _frames(reference: Upload, count: int) -> list[Any]:
    if not reference.is_clip:
        return [np.asarray(Image.open(io.BytesIO(reference.data)).convert("RGB"))]
    with open_video(reference.data) as (container, stream):
        frames = list(islice(container.decode(stream), count))
        size = frames[0].width, frames[0].height
        size = size[::-1] if quarter_turns(frames[0]) % 2 else size
        return [np.asarray(upright(frame, size)) for frame in frames]


def _run(argv: list[str], env: dict[str, str], emit: Emit) -> None:
    last_lines: deque[str] = deque(maxlen=200)
    with subprocess.Popen(
        argv,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=env,
        errors="replace",
        start_new_session=True,
    ) as process:
        try:
            for line in process.stdout or ():
                if step := _STEP.match(line):
                    emit(Progress("Steps", int(step[1]), int(step[2]), in_bytes=False))
                elif line.strip():
                    last_lines.append(line.rstrip())
        except BaseException:
            process.kill()
            raise
    if process.returncode:
        raise _failure(list(last_lines), process.returncode)


def _failure(lines: list[str], code: int) -> KitError:
    found = diagnose(lines, exit_code=code)
    evidence = [line[:300] for line in lines[-1:]]
    if found.memory:
        return NotEnoughMemoryError(
            "Diffusers ran out of memory.",
            evidence=evidence,
            next_step="pass a smaller --size or fewer --frames, or stop other programs",
        )
    return EngineError(
        "Diffusers failed." if found.kind == "unknown" else found.summary,
        evidence=evidence,
        next_step="check the request and the model" if found.kind == "unknown" else found.remedy,
    )


def _made(request: GenerationRequest, result: Any) -> GenerationResult:
    frames = result["video"]
    if request.picture:
        png = io.BytesIO()
        Image.fromarray(frames[0]).save(png, "PNG")
        return GenerationResult(png.getvalue())
    sound = (result["sound"], int(result["sound_rate"])) if "sound" in result else ()
    action = result["action"].tolist() if "action" in result else None
    return GenerationResult(encode_video(frames, request.fps or FPS, *sound), action)
