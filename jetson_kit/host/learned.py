"""Plans that served, one file for each board, image, model and set of choices."""

import hashlib
import json
from pathlib import Path

from jetson_kit.events import Emit, ignore
from jetson_kit.host.files import read_record, write_record
from jetson_kit.host.home import Home
from jetson_kit.planning.plan import Job
from jetson_kit.planning.remember import Learned


def load_learned(home: Home, job: Job, emit: Emit = ignore) -> Learned | None:
    return read_record(_file(home, job), Learned, emit=emit)


def save_learned(home: Home, job: Job, learned: Learned) -> None:
    write_record(_file(home, job), learned)


def forget_learned(home: Home, job: Job) -> None:
    _file(home, job).unlink(missing_ok=True)


def _file(home: Home, job: Job) -> Path:
    """The name is part of the format: what is added later may count only when it is set."""
    target, choices = job.target, job.choices
    identity = [
        target.device.board_id,
        target.profile_name,
        job.engine,
        job.image.tag if job.image else None,
        job.checkpoint.identity,
        choices.max_model_len,
        choices.max_image_pixels,
        choices.gpu_memory_utilization,
        choices.reserve,
        choices.engine_flags,
        # Editing the profile's limits asks for a new plan.
        [getattr(target.profile, name) for name in _PROFILE_LIMITS],
    ]
    digest = hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:12]
    return home.state / "plans" / f"{job.checkpoint.name}-{digest}.json"


_PROFILE_LIMITS = (
    "max_model_len",
    "max_image_pixels",
    "max_images",
    "max_video_pixels",
    "max_num_seqs",
    "max_batch_tokens",
    "eager",
)
