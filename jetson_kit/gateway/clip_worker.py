"""Video is decoded in a child process.

FFmpeg's memory then goes back to the board, and a clip that crashes it can't end the server.
"""

import asyncio
import pickle
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from jetson_kit.errors import InputError
from jetson_kit.host.children import python_module
from jetson_kit.media.clips import Clip, probe_clip, sample_clip
from jetson_kit.planning.limits import Limits
from jetson_kit.planning.tokens import MAX_VIDEO_FRAMES

MAX_CLIP_S = 30 * 60
_TIMEOUT_S = 120
_IDLE_S = 60
_LENGTH_BYTES = 8
_IMPORT_ROOT = Path(__file__).parents[2]


@dataclass(frozen=True)
class ClipJob:
    data: bytes
    limits: Limits
    max_tokens: int
    fps: float
    max_frames: int


class ClipWorker:
    """Starts with the first clip, and ends when none has come for a while."""

    def __init__(self) -> None:
        self._child: asyncio.subprocess.Process | None = None
        self._turn = asyncio.Lock()
        self._idle: asyncio.TimerHandle | None = None

    async def sample(self, job: ClipJob) -> Clip:
        async with self._turn:
            if self._idle:
                self._idle.cancel()
            try:
                result = await asyncio.wait_for(self._ask(job), _TIMEOUT_S)
            except BaseException as error:
                self._end()
                if isinstance(error, asyncio.TimeoutError | EOFError | ConnectionError):
                    raise InputError(
                        f"The clip is damaged, or needs over {_TIMEOUT_S} s or too much memory.",
                        next_step="send a shorter or smaller one",
                    ) from None
                raise
            self._idle = asyncio.get_running_loop().call_later(_IDLE_S, self._end)
        if isinstance(result, InputError):
            raise result
        return result

    async def close(self) -> None:
        child = self._child
        self._end()
        if child:
            await child.wait()

    def _end(self) -> None:
        if self._child:
            with suppress(ProcessLookupError):
                self._child.kill()
        self._child = None

    async def _ask(self, job: ClipJob) -> Clip | InputError:
        if self._child is None or self._child.returncode is not None:
            self._child = await asyncio.create_subprocess_exec(
                *python_module(__name__),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                cwd=_IMPORT_ROOT,
                # Out of reach of Ctrl-C. It ends when its input closes.
                start_new_session=True,
            )
        jobs, results = self._child.stdin, self._child.stdout
        assert jobs and results
        jobs.write(pickle.dumps(job))
        await jobs.drain()
        length = int.from_bytes(await results.readexactly(_LENGTH_BYTES), "big")
        result: Clip | InputError = pickle.loads(await results.readexactly(length))
        return result


def _run(job: ClipJob) -> Clip | InputError:
    try:
        info = probe_clip(job.data)
        # A clip that a client has sampled has few frames, however much time it spans.
        if info.duration_s > MAX_CLIP_S and info.frames > MAX_VIDEO_FRAMES:
            return InputError(
                f"The clip lasts {info.duration_s:.0f} s, and the limit is {MAX_CLIP_S} s.",
                next_step="send a part of it, or use jetson-cosmos ask",
            )
        return sample_clip(
            job.data,
            job.limits,
            max_tokens=job.max_tokens,
            fps=job.fps,
            max_frames=job.max_frames,
            info=info,
        )
    except InputError as error:
        return error


def _serve() -> None:
    # When memory runs out, the kernel should take this process before the engine.
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
    with suppress(EOFError, BrokenPipeError, pickle.UnpicklingError):
        while True:
            result = pickle.dumps(_run(pickle.load(sys.stdin.buffer)))
            sys.stdout.buffer.write(len(result).to_bytes(_LENGTH_BYTES, "big") + result)
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
