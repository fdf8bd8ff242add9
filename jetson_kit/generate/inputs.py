"""From what the user typed and the files that they named, to the parts of a request."""

import math
import re
from pathlib import Path
from typing import cast, get_args

from jetson_kit.engines.generators.request import (
    Action,
    ActionMode,
    Control,
    GenerationRequest,
    Size,
    Upload,
)
from jetson_kit.errors import InputError, UnsupportedError, UsageError
from jetson_kit.generate.checks import is_table
from jetson_kit.media.clips import probe_clip
from jetson_kit.media.picture_files import is_picture
from jetson_kit.media.pictures import fit_picture
from jetson_kit.media.source import opened
from jetson_kit.text import read_text
from jetson_kit.typed_files import parse_json
from jetson_kit.units import MIB, width_and_height

CONTROLS = ("edge", "blur", "depth", "seg", "wsm")
_DERIVED = ("edge", "blur")
_ACTION_MODES = get_args(ActionMode)
# The numbers in one action, and the chunk and the rate of NVIDIA's examples.
_DOMAINS = {
    "av": (9, 60, 10),
    "umi": (10, 16, 20),
    "bridge_orig_lerobot": (10, 16, 5),
    "droid_lerobot": (10, 16, 15),
}
_USUAL_CHUNK, _DROID_CHUNK, _DROID_WIDTH = 16, 32, 8
_LONGEST_PROMPT = 20_000
_PICTURE_PIXELS = 2048 * 2048
# Two of them, as base64, fit the gateway's limit.
_CLIP_BYTES = 23 * MIB
_SIDES = range(32, 4097, 16)


def read_prompt(typed: str | None, file: Path | None) -> str:
    if (typed is None) == (file is None):
        raise UsageError(
            "Give a prompt or --prompt-file, but not both.",
            next_step="jetson-cosmos generate 'A robot arm stacks boxes.'",
        )
    prompt = (read_text(file, MIB) if file else typed or "").replace("\r\n", "\n").strip()
    if not 0 < len(prompt) <= _LONGEST_PROMPT:
        raise UsageError(
            f"The prompt has {len(prompt)} characters.",
            next_step=f"write 1 to {_LONGEST_PROMPT} of them",
        )
    return prompt.encode(errors="replace").decode()


def parse_size(typed: str) -> Size:
    size = width_and_height(typed)
    if not size or not all(side in _SIDES for side in size):
        raise UsageError(
            f"--size {typed} is not two multiples of 16, from 32 to 4096.",
            next_step="write it as --size 832x480",
        )
    return size


def read_upload(path: Path) -> Upload:
    if is_picture(path):
        picture = fit_picture(path, _PICTURE_PIXELS)
        return Upload(picture.data, picture.media_type, picture.size)
    with opened(path) as file:
        data = file.read(_CLIP_BYTES + 1)
    if len(data) > _CLIP_BYTES:
        raise InputError(
            f"{path} is larger than {_CLIP_BYTES // MIB} MiB.",
            next_step="cut it, as the model reads seconds at most: ffmpeg -i FILE -t 10 clip.mp4",
        )
    clip = probe_clip(path)
    return Upload(data, "video/mp4", clip.size, clip.frames)


def read_control(kind: str | None, clip: Path | None) -> Control | None:
    if kind is None and clip is None:
        return None
    if kind not in CONTROLS:
        raise UsageError(
            f"There is no control called {kind}." if kind else "--control-clip needs --control.",
            next_step=f"pass --control with one of: {', '.join(CONTROLS)}",
        )
    return Control(kind, read_upload(clip) if clip else None)


def read_action(
    mode: str, domain: str | None, steps: Path | None, chunk: int | None, state: str | None
) -> Action:
    """`domain` may end in `:N`, the numbers in one action."""
    name = mode.replace("-", "_")
    if name not in _ACTION_MODES:
        raise UsageError(
            f"There is no action mode called {mode}.",
            next_step=f"pass --action with one of: {', '.join(_ACTION_MODES)}",
        )
    if (name == "forward_dynamics") != (steps is not None):
        raise UsageError(
            "forward_dynamics needs --actions, and no other mode takes it.",
            next_step="give a JSON file with a row of numbers for each step, or leave it out",
        )
    if state:
        joints = _numbers(state)
        return Action("policy", "droid_lerobot", chunk or _DROID_CHUNK, _DROID_WIDTH, state=joints)
    typed = re.fullmatch(r"([\w-]+)(?::([1-9]\d?))?", domain or "", re.ASCII)
    if not typed or not (typed[2] or typed[1] in _DOMAINS):
        raise UsageError(
            "--action needs a --domain that says how many numbers an action has.",
            next_step=f"pass one of {', '.join(_DOMAINS)}, or NAME:COUNT, as in pusht:2",
        )
    width, usual_chunk, _ = _DOMAINS.get(typed[1], (0, _USUAL_CHUNK, 0))
    width = int(typed[2] or width)
    rows = _rows(steps, width, chunk) if steps else None
    chunk = len(rows) if rows else chunk or usual_chunk
    if chunk % 4:
        raise UsageError(f"A chunk of {chunk} actions is no multiple of 4.", next_step="change it")
    return Action(cast(ActionMode, name), typed[1], chunk, width, rows)


def rate_of(action: Action) -> int | None:
    return _DOMAINS[action.domain][2] if action.domain in _DOMAINS else None


def refuse_contradictions(request: GenerationRequest) -> None:
    reference, control, action = request.reference, request.control, request.action
    from_clip = bool(reference and reference.is_clip)
    if control and (request.audio or action):
        raise UnsupportedError(
            "A transfer cannot be combined with sound or actions.", next_step="leave one out"
        )
    contradictions = {
        "A picture is made from text alone, and has no frames, sound or actions.": request.picture
        and (reference or control or action or request.audio or request.frames or request.fps),
        "Actions set the size and the frames, and come without sound.": action
        and (request.size or request.frames or request.audio),
        "This action mode needs --input: a clip for inverse_dynamics, else a picture.": action
        and (not reference or from_clip != (action.mode == "inverse_dynamics")),
        "A transfer takes clips, not pictures.": control
        and any(each and not each.is_clip for each in (reference, control.clip)),
        "This control needs --control-clip. Only edge and blur can come from --input.": control
        and not (control.clip or (control.kind in _DERIVED and from_clip)),
    }
    for message, holds in contradictions.items():
        if holds:
            raise UsageError(message, next_step="jetson-cosmos generate --help")
    if not all(math.isfinite(each) for each in (request.guidance or 0, request.shift or 0)):
        raise UsageError("--guidance and --shift take a finite number.", next_step="correct it")


def _rows(path: Path, width: int, chunk: int | None) -> list[list[float]]:
    rows = parse_json(read_text(path, MIB), str(path))
    if not rows or not is_table(rows, width) or len(rows) < (chunk or 0):
        raise InputError(
            f"{path} is not a list of {chunk or 'some'} rows, each of {width} numbers.",
            next_step="correct it, or --domain and --chunk",
        )
    return [[float(value) for value in row] for row in rows[:chunk]]


def _numbers(typed: str) -> tuple[float, ...]:
    try:
        numbers = tuple(map(float, typed.replace(",", " ").split()))
    except ValueError:
        numbers = ()
    if len(numbers) != _DROID_WIDTH or not all(map(math.isfinite, numbers)):
        raise UsageError(
            "--state is not eight numbers.",
            next_step="give seven joint positions and the gripper's, with commas",
        )
    return numbers
