"""GStreamer pipelines. PyAV has no GStreamer, so each runs in a child process."""

import fcntl
import os
import re
import select
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from io import FileIO
from pathlib import Path
from typing import IO
from urllib.parse import quote

from jetson_kit.errors import InputError, UsageError
from jetson_kit.media.addresses import VARIABLE, expand, variable
from jetson_kit.media.aspect import flagged_aspect
from jetson_kit.media.cameras.base import SILENCE_S, Camera, Frames
from jetson_kit.media.cameras.ffmpeg import Connection
from jetson_kit.planning.tokens import Size
from jetson_kit.secrets import redact
from jetson_kit.units import MIB

# With a width that is a multiple of 8, no row is padded. Y4M then tells the size.
ANY_SIZE = "videoscale ! video/x-raw,format=I420,width=[8,8192,8],height=[2,4352,2] ! y4menc"

_RUNNER = Path(__file__).with_name("gst_runner.py")
_OWN_SINK = re.compile(r"\s*!\s*(appsink|fakesink|autovideosink)\b[^!]*\Z")
_ENDS_ON_THE_GPU = re.compile(r"(memory:NVMM|\bnv(arguscamerasrc|v4l2\w+|vidconv)\b)[^!]*\Z")
_PASSWORD = re.compile(r"""(?:-pw|passphrase|password)\s*=\s*(?:"([^"]*)"|'([^']*)'|(\S+))""")
_STOP_S = 5


@dataclass(frozen=True)
class PipelineCamera(Camera):
    secrets: tuple[str, ...] = field(default=(), repr=False)

    @classmethod
    def find(cls, typed: str) -> Camera:
        if VARIABLE.fullmatch(typed):
            return cls.parse(expand(typed))

        def value(found: re.Match[str]) -> str:
            if re.search(r"://\S*\Z", typed[: found.start()]):
                return quote(os.fsencode(variable(found[1])), safe=":")
            return re.sub(r"""[\\"' !]""", r"\\\g<0>", variable(found[1]))

        camera = cls.parse(VARIABLE.sub(value, typed))
        assert isinstance(camera, PipelineCamera)
        held = [
            each
            for found in VARIABLE.finditer(typed)
            for each in (variable(found[1]), value(found))
        ]
        return replace(camera, secrets=(*camera.secrets, *held))

    @classmethod
    def parse(cls, typed: str) -> Camera:
        text = re.sub(r"\\?\r?\n", " ", typed.partition(":")[2].removeprefix("//")).strip()
        text = _OWN_SINK.sub("", re.sub(r"\Agst-launch-1\.0( +-\w+)* +", "", text)).rstrip(" !")
        if not (source := re.match(r"[\w-]+", text)):
            raise UsageError(
                "A GStreamer pipeline must start with its source element.",
                next_step="write 'gst:v4l2src device=/dev/video0 ! jpegdec'",
            )
        passwords = tuple("".join(found) for found in _PASSWORD.findall(text))
        return cls(f"gst:{source[0]}", text, passwords)

    def frames(self) -> Frames:
        from_gpu = " ! nvvidconv ! video/x-raw" if _ENDS_ON_THE_GPU.search(self.address) else ""
        pipeline = f"{self.address}{from_gpu} ! videoconvert ! {ANY_SIZE} ! fdsink"
        said = yield from pipeline_frames(pipeline)
        raise no_pictures(
            self.name,
            redact(said, self.secrets),
            "end it in decoded video, and try: gst-launch-1.0 PIPELINE ! videoconvert ! fakesink",
        )


def no_pictures(name: str, said: str, remedy: str) -> InputError:
    if "no element" in said or "not installed" in said:
        remedy = (
            "check the element's name, or install it: "
            "sudo apt install gstreamer1.0-plugins-good nvidia-l4t-gstreamer"
        )
    lines = [line[:300] for line in said.splitlines() if line.strip()]
    return InputError(f"{name} gives no pictures.", evidence=lines[-4:], next_step=remedy)


def pipeline_frames(
    pipeline: str, size: Size | None = None, inputs: Sequence[int] = ()
) -> Connection:
    """`pipeline` ends in an fdsink, which writes Y4M, or bare I420 of `size`.

    The descriptors in `inputs` go to the child, and are closed here.
    """
    # Argus talks on standard output, so the pictures get a pipe of their own.
    reading, writing = os.pipe()
    with suppress(OSError):
        fcntl.fcntl(reading, fcntl.F_SETPIPE_SZ, MIB)
    with FileIO(reading) as pipe, tempfile.TemporaryFile() as log:
        try:
            child = subprocess.Popen(
                [sys.executable, "-I", "-S", _RUNNER],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                pass_fds=[writing, *inputs],
                # Under ssh -X, Argus fails on the forwarded display.
                env={name: value for name, value in os.environ.items() if name != "DISPLAY"},
                # Out of reach of Ctrl-C. It stops in order when its input closes.
                start_new_session=True,
            )
        finally:
            for descriptor in (writing, *inputs):
                os.close(descriptor)
        try:
            assert child.stdin
            with suppress(BrokenPipeError):
                child.stdin.write(os.fsencode(f"{pipeline} fd={writing}\n"))
            yield from _read_frames(pipe, size)
            silent = child.poll() is None and not select.select([pipe], [], [], 0)[0]
        finally:
            pipe.close()
            _stop(child)
        return _end_of(log) + (f"\nNothing came for {SILENCE_S:.0f} s." if silent else "")


def _read_frames(pipe: FileIO, size: Size | None) -> Frames:
    import av
    import numpy as np

    from jetson_kit.media.frames import squared

    is_y4m, pixel_aspect = size is None, 1.0
    with suppress(EOFError):
        while True:
            while is_y4m and not (line := _read_line(pipe)).startswith(b"FRAME"):
                if not (found := re.search(rb" W(\d+) H(\d+)", line)):
                    return
                size = int(found[1]), int(found[2])
                flag = re.search(rb" A(\d+):([1-9]\d*)", line)
                pixel_aspect = flagged_aspect(flag and int(flag[1]) / int(flag[2]))
            assert size
            planes = np.frombuffer(_read(pipe, size[0] * size[1] * 3 // 2), np.uint8)
            frame = av.VideoFrame.from_ndarray(planes.reshape(-1, size[0]), format="yuv420p")
            yield squared(frame, pixel_aspect)


def _read_line(pipe: FileIO) -> bytes:
    line = b""
    while not line.endswith(b"\n") and len(line) < 200:
        line += _read(pipe, 1)
    return line


def _read(pipe: FileIO, count: int) -> bytearray:
    rest = memoryview(raw := bytearray(count))
    while rest:
        if not (select.select([pipe], [], [], SILENCE_S)[0] and (got := pipe.readinto(rest))):
            raise EOFError
        rest = rest[got:]
    return raw


def _stop(child: "subprocess.Popen[bytes]") -> None:
    if child.stdin:
        child.stdin.close()
    try:
        child.wait(_STOP_S)
    except subprocess.TimeoutExpired:
        child.kill()
        child.wait()


def _end_of(log: IO[bytes]) -> str:
    start = log.seek(max(0, log.seek(0, os.SEEK_END) - 8000))
    text = log.read().decode(errors="replace")
    # A line that is cut could hold the half of a secret, which would not be recognised.
    return text.partition("\n")[2] if start else text
